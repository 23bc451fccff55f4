from tests.support.spend import account, shared_storage  # noqa: F401
