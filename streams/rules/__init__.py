"""The rules, one to a file. The engine finds the class whose `name` is that of its file."""
