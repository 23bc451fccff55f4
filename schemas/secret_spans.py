"""Where a text holds a secret or an email address. docs/operations/privacy.md lists the kinds.

The time is linear in the text's length: a search starts only at a literal, what may fail looks a bounded way ahead,
and what is taken is not searched again. No group is repeated possessively: the `re` of Python 3.11 gets that wrong.
"""

import base64
import re
import string
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from enum import IntEnum

Span = tuple[int, int]

_ESCAPES = {"n": "\v", "r": "\v", "t": "\t", "b": " ", "f": " ", "/": "/", "u": "u"}
"""An escaped line end becomes a vertical tab, because a quoted password may hold a backslash and an n."""
_ESCAPED_SIGN = re.compile(r"\\(?<!\\\\)\\*+u(00[0-7aA]\w|20\w\w|300\w)", re.ASCII)
_ENTITIES = {"&quot;": '"', "&#34;": '"', "&apos;": "'", "&#39;": "'", "&#x27;": "'"}
_ENTITY = re.compile("|".join(_ENTITIES))
_COLOUR = re.compile(r"(?:\x1b|\\(?<!\\\\)\\*+(?:u001[bB]|x1[bB]|033))\[[\d;]{0,32}+[mK]")
_ESCAPED_COLOUR = re.compile(r"\\(?:u001[bB]|x1[bB]|033)\[")
_Q = r"""\\{0,7}["']"""
"""A quote, also within JSON within JSON."""

_KEY_CHARS = (string.ascii_letters + string.digits + "_-.").encode()
_AS_RUNS = bytes(ord("x" if code in _KEY_CHARS else " ") for code in range(256))
_SHORTEST_RUN = b"x" * 19
_LONG_RUN = re.compile(_SHORTEST_RUN + b"x*+")
_GENERATED = r"(?=[\w-]{0,64}?(?:\d|[a-z][A-Z]|[A-Z]{8}|[a-z]{16}))"
"""Tells `sk-` and a key from `sk-learn-and-friends`."""
_KEY = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{2})|(?<=\[\d\dm)|(?<=\[\dm)|(?=sk-proj-|sk-ant-))(?:"
    rf"(?:c?sk-|[sr]k_(?:live|test|prod)_|gl(?:pat|rt|dt|ptt)-|xox[a-z][-.]|xapp-|ya29\.|GOCSPX-){_GENERATED}"
    r"[\w-]{10}[\w-]*+(?:\.[\w-]{16}[\w-]*+)*"
    r"|(?:gh[pousr]|hf|gsk|r8|sk|npm|whsec|shp(?:at|ss|ca)|do[opr]_v1|lin_api|ntn|sbp|dapi)_?[A-Za-z0-9]{30}\w*+"
    r"|(?:gh[pousr]_|hf_|gsk_|whsec_|xai-|pplx-)[A-Za-z0-9]{20}\w*+"
    rf"|(?:github_pat_|lsv2_|pcsk_|sb_secret_|dckr_pat_|nvapi-|tvly-|pypi-Ag|hv[sb]\.|AGE-SECRET-KEY-){_GENERATED}"
    r"[\w-]{20}[\w-]*+"
    r"|(?:pa-|ww_)(?=[\w-]{0,40}[A-Z])[\w-]{43}(?![\w-])"
    r"|A[KS]IA[A-Z0-9]{16}(?:[\s,;:\"']{1,4}[A-Za-z0-9+/]{40})?(?![A-Za-z0-9])"
    r"|AIza[\w-]{30}[\w-]*+|ABSK[A-Za-z0-9+/]{40}[A-Za-z0-9+/=]*+|SG\.[\w-]{16,32}\.[\w-]{16}[\w-]*+"
    r"|(?<=\d{6}:)AA[\w-]{33}(?![\w-])"
    r"|eyJ[\w-]{10}[\w-]*+(?:\.[\w-]++)*)",
    re.ASCII,
)

_PEM_MARK = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_PEM_LINES = r"(?:(?:(?!-----)[^\[\]]){0,120}?[A-Za-z0-9+/=]{16}[A-Za-z0-9+/=]*+)+"
"""Headers, line numbers, quotes and a diff's signs may stand between the lines."""
_PEM_BODY = re.compile(rf"{_PEM_LINES}(?:[^\[]{{0,60}}?(?=[\s\\]*+-----END)|[\s\\]{{1,8}}[A-Za-z0-9+/=]{{1,15}}\Z)?")
_PEM_BODY_BACKWARDS = re.compile(_PEM_LINES)

_URL_PASSWORD = re.compile(r"""://{1,5}+(?:[^\s:/"]{0,128}+:(?!\d{1,5}[/?,])([^\s"]{1,256})@|([\w-]{20,256}+)@)""")
_COOKIES = (
    r"""cookie\\{0,7}["']?:[ \t]{0,8}(?:\\{0,7}["'])?(?=[\w.-]{1,64}=)"""
    r"""((?:=(\\{0,7}+")[^\s",\\][^\s"\\]{0,2048}+\2|[^\n\v\r"'`])+)"""
)
_IN_CONTEXT = [
    (literal, re.compile(pattern))
    for literal, pattern in (
        ("@tcp(", r":([^\s\":]{1,128})@tcp\("),
        ("hooks.slack.com/", r"hooks\.slack\.com/++[a-z]{1,12}+/++([\w/]{20}[\w/]*+)"),
        ("/webhooks/", r"/webhooks/\d{10,24}+/([\w-]{20}[\w-]*+)"),
        ("bearer", r"bearer(?:[ \t]{1,8}|%20)(?=[\w.~+/-]{0,20}?\d|[\w.~+/]{16})([\w.~+/|:-]{7,}[\w~+/-]=*+)"),
        ("cookie", _COOKIES),
        ("jdbc:oracle:", r"jdbc:oracle:\w{1,8}+:[\w$#]{1,128}+/++(?!\$?\{|%s@)([^\s\"]{1,128})@"),
        # The private members of a JSON Web Key.
        ("kty", rf"""["'\s{{,](?:d[pq]?|p|qi?|k)(?:{_Q})?: ?{_Q}([\w+/-]{{20}}[\w+/=-]*+)"""),
    )
]
_BASIC = re.compile(r"basic[ \t]{1,8}([a-z0-9+/]{6}[a-z0-9+/]*+=*+)")
_NEXT_WORD = rf"(?: |{_Q},\s{{0,40}}+(?={_Q}))"
"""A command is a line or an array of arguments."""
_LATER = r"""(?:[^\n\v;|&,\\]|[,\\]\s{0,40}+){0,200}?(?<=[\s"'])"""
_USER = rf"(?:{_Q})?(?!\d+:\d)[\w.@+-]{{1,128}}+:(?!/)"
_NO_PORT = rf"(?!(?:{_Q})?\d{{1,5}}\b)"
_AFTER_USER = rf"\s{{0,40}}+(?:{_Q}[^\s,()]{{1,128}}+|[\w.]{{0,40}}(?:user|mail)\w{{0,20}}+),\s{{0,40}}+(?=[bfr]?{_Q})"
_BEFORE_PASSWORDS = [
    (literal, re.compile(re.escape(literal) + rest))
    for literal, rest in (
        ("-u", rf"""(?:(?<=[\s"']-u){_NEXT_WORD}?|ser(?:=|{_NEXT_WORD})){_USER}"""),
        ("mysql", rf"{_LATER}-p(?!\s|\d{{1,5}}\b|{_Q}[,\]])"),
        ("mariadb", rf"{_LATER}-p(?!\s|\d{{1,5}}\b|{_Q}[,\]])"),
        ("mongo", rf"(?:sh|dump|restore|export|import)\b{_LATER}-p{_NEXT_WORD}{_NO_PORT}"),
        ("sqlcmd", rf"{_LATER}-p(?:{_NEXT_WORD}|(?!{_Q}[,\]]))"),
        ("sshpass", rf"{_NEXT_WORD}(?:{_Q})?-p{_NEXT_WORD}?"),
        ("redis-cli", rf"{_LATER}-a{_NEXT_WORD}"),
        ("login", rf"""(?:(?<=[ "']login)(?={_NEXT_WORD}){_LATER}-p{_NEXT_WORD}|(?<!\wlogin)\({_AFTER_USER})"""),
        ("secret", rf"{_NEXT_WORD}(?:{_Q})?set\b{_LATER}(?:-b|--body)(?:=|{_NEXT_WORD})"),
        (
            "echo ",
            rf"(?:-n )?(?=(?:{_Q}[^\n\v|]{{1,256}}+|[^\s|]{{1,256}}+ ?)\|{_LATER}(?:--password-stdin|chpasswd))",
        ),
        ("identified ", rf"(?:with \w{{1,40}} )?by (?={_Q})"),
        ("auth", rf"(?:(?<!\wauth)|(?<=basicauth)|(?<=basic_auth)|(?<=digestauth))(?: ?= ?)?\({_AFTER_USER}"),
        ("getconnection(", rf"[^\s,()]{{1,256}}+,{_AFTER_USER}"),
    )
]
"""Each ends where a password starts."""
_CONTEXTS = ("basic", *(literal for literal, _ in (*_IN_CONTEXT, *_BEFORE_PASSWORDS)))


class _Proof(IntEnum):
    """What a value has to look like to count as a secret. The vaguer its name, the more."""

    ANY = 0
    LONG = 1
    UNUSUAL = 2
    GENERATED = 3


_LOOKS = {
    _Proof.ANY: re.compile(r"\S"),
    _Proof.LONG: re.compile(r"""(?!\d+\.\d)[^\s"']{8}"""),
    _Proof.UNUSUAL: re.compile(
        r"""(?=[^\s"']{6})(?=[^\s"'\[]{0,64}?[a-z])[^\s"'\[(]{0,64}?(?:\d|[!@#$%^&*]\w)|[a-z+/]{20}"""
    ),
    _Proof.GENERATED: re.compile(
        r"(?=[\w+/=%-]{0,64}?[a-z])(?=[\w+/=%-]{0,64}?\d)[\w-]{0,64}?[a-z0-9+/%]{12}[\w+/=%-]{4}"
    ),
}
_STEMS = ("pass", "pw", "secret", "token", "key", "auth", "credential", "sig")
_VALUE_APART = "|".join(
    (
        # The next member, a member of the name's block, a later attribute, a child, a flag, and what a test types.
        rf"(?:{_Q})?,?\s{{1,40}}+(?:{_Q})?(?:value|text)(?:{_Q})?:[ \t]{{0,8}}+",
        rf"(?:{_Q}:?|:| ?=) ?\{{[^{{}}]{{0,200}}?\b(?:value|default)(?:{_Q})? {{0,40}}+[:=] ?(?={_Q})",
        rf"""{_Q}(?:\s{{1,40}}+[\w:-]{{1,40}}+(?:={_Q}[^"'<>]{{0,100}}+["'])?){{0,6}}?\s{{1,40}}+value=(?={_Q})""",
        rf"{_Q}>\s{{0,40}}+<value>",
        rf"(?:{_Q},?)? ?(?:{_Q})?--value(?:=|{_NEXT_WORD})",
        rf"{_Q}\]?(?:{_Q})?\)\.(?:fill|type|send_?keys)\((?={_Q})",
    )
)
_NAME = re.compile(
    # The end of the name, from the clearest to the vaguest. In `password_prod`, a suffix follows.
    r"(?:(?P<password>pass(?:w(?:or)?d|phrase|code)s?|(?<=[a-z]_)(?:pass|pwd?)|(?<![a-z])pwd"
    r"|secret(?:[_-]?string|s)?|authorization"
    r"|(?:(?<=api)|(?<=api[ _.-])|(?<=secret)|(?<=secret[_.-])|(?<=access)|(?<=access[_.-])|(?<=private)"
    r"|(?<=private[_.-])|(?<=account)|(?<=master[_.-])|(?<=signing[_.-])|(?<=encryption[_.-]))keys?)"
    r"|(?P<token>token|credentials?"
    r"|(?:(?<![a-z])(?<!first )(?<!second )|(?<=db)|(?<=user)|(?<=admin))(?:pass|pwd?|auth))"
    r"|key|signature|(?<![a-z])sig)(?P<suffix>\d{1,3}|confirm(?:ation)?|(?>(?:[_-][a-z0-9]{1,16}+){1,2}))?"
    # What surely assigns: a value that stands apart, a type, a sign, a YAML block or a list, and an XML tag.
    rf"(?:(?P<firm>{_VALUE_APART}"
    r"""|:[ ]?str[ ]?=[ ]?"""
    r"""|(?:\\{0,7}["'`]\]?|\*\*)?[ \t]{0,40}+(?:=>|:=|={1,7}+|:\*\*|:(?=[\s"'\\])|(?<=["']):)"""
    r"""[ \t]{0,40}+(?![\n\v\r])"""
    r"""(?:[|>][+-]?[\n\v\r]\s{0,40}+|\[\s{0,40}+(?=\\{0,7}["']))?"""
    r"""|>(?=[^<\n]{1,256}+<//?[\w:.-]{0,30}(?:pass|pwd|secret|token|key))"""
    # What may: the next of a command's arguments, a bare colon, a call, and the words of a sentence.
    r""")|(?P<list>\\{0,7}["'],[ ]?(?=\\{0,7}["'](?![\w-]{1,40}\\{0,7}["']:)))"""
    r"""|(?:\\{0,7}["'])?:\s{0,40}+|\((?=\\{0,7}["'])| (?:for|of) [\w .@-]{1,40}?(?::| is:?) """
    r"""|(?: (?:is:?|was|to|->|\|))?[ \t]{1,8}+)"""
    r"(?:(?:bearer|basic|token|bot|apikey) (?=[^\s=]{4}))?"
)
_FLAG_START = re.compile(r"(?:^|[\s\"'])--?[a-z][a-z-]*\Z")
_LINE_START = re.compile(r"(?:^|[\n\v])[ \t-]*[\w.-]*\Z")
_QUOTE = re.compile(
    r"""[bfr]?(?:(?:\\{0,7}+["']){2}(?=\\{0,7}+["'][^\s,)}\]]))?(\\{0,7}+["'`])"""
    r"(?:(?:bearer|basic|token|bot|apikey) )?"
)
_QUOTED = re.compile(r"""(\\*+["'`])(?>(?:(?!\1)(?:\\++.?|[^\n\\])){1,2048})(?=\1)""")
_NEXT_IN_LIST = re.compile(r"""\\{0,7}["'],\s{0,40}+(?=(\\{0,7}["'])[^\n"']{1,256}?\1\s{0,40}+[,\]])""")
_UNCLOSED = re.compile(r"""[^\n\v\r"]*+""")
_REST_OF_LINE = re.compile(r"""(?:(?! #)[^\n\v\r"])*""")
_BARE = re.compile(
    r"""(?:[^\s"'`<&;,]|[&;,]++(?![\w -]{1,40}=|[\s"'\\]|\Z)|['`](?=\w)|<(?!/)"""
    # A quote that was written as `&quot;` may be part of the value.
    r"""|(?<=\\{4})["'](?=[\w!@#$%^*]))*"""
)
_WITH_SCHEME = re.compile(rf"(?:[a-z][a-z-]{{1,20}} )?{_BARE.pattern}")
_NO_VALUE = re.compile(
    r"""(?:true|false|null|none|nil|undefined|str|string|required|optional|bearer|basic|\*{1,64}+|\.{3}|\?|%s)"""
    r"""(?![^\s"'`\\,;)}])"""
    r"""|\$(?:[{(]|[a-z_]{1,64}+(?![^\s"'\\,;@]))|\{(?:[{"'\\\s}]|[a-z_.]{1,64}+[}:])"""
    r"""|<[a-z/|][\w /|-]{0,64}>|%\([a-z_]{1,64}+\)s"""
    r"""|(?:~|\.{0,2})/{1,3}[a-z._-]{1,40}/|https?:/|[,:]\s?\\{0,7}["\d{\[]|[)}\]]{1,8}(?![^\s,;"\\])"""
)
"""A constant, a variable, a template, a path, or what follows a string that ends in the name."""
_CODE = re.compile(
    r"""--?[a-z-]{0,64}+(?![^\s="'\\])|\[[\]\[{\s]|(?:self|this|os|process|settings|config|request|args|env)\.[a-z_]"""
    r"""|[a-z_.]{1,64}+[(\[](?:["'\\]|[a-z_.]{0,64}+[,)\]=\s])"""
)
"""What, without quotes, is a flag or an expression."""

_LABEL = re.compile(r"[_-](?:id|name|alias|hash)\Z")
_SEAM = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
"""A name that a person chose has few of these, and a generated key has many."""

_LOCAL_PART_BACKWARDS = re.compile(r"[\w.%+'-]{0,63}[^\W_]")
_DOMAIN = re.compile(r"(?:[\w-]{1,63}+\.){1,8}(?:xn--[a-z0-9]{1,59}+|[A-Za-z]{2,24}+|[^\W\d_]{2,24}+)(?![(\d])")
_NO_ADDRESS = re.compile(r"git@.*|.*@\dx\.\w+")


def find_secrets(text: str, *, emails: bool) -> list[tuple[int, int, str]]:
    """The start, end and kind of each, `secret` or `email`, in order and without overlaps."""
    found = _found_between_colours(text, emails) if _has_colours(text) else _found(text, emails)
    return _without_overlaps(found, _unescaped(text)) if found else found


def _has_colours(text: str) -> bool:
    return "\x1b" in text or ("\\" in text and _ESCAPED_COLOUR.search(text) is not None)


def _found_between_colours(text: str, emails: bool) -> list[tuple[int, int, str]]:
    """Reads the text as a terminal shows it."""
    places, removed = [], [0]
    for code in _COLOUR.finditer(text):
        places.append(code.start() - removed[-1])
        removed.append(removed[-1] + len(code[0]))
    # A colour may be all that parts a key from the word before it.
    found = [(start, end, "secret") for start, end in _keys(text, text.encode("ascii", "replace"))]
    for start, end, kind in _found(_COLOUR.sub("", text), emails):
        found.append((start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)], kind))
    return found


def _found(text: str, emails: bool) -> list[tuple[int, int, str]]:
    written, text = text, _unescaped(text)
    ascii_text = text.encode("ascii", "replace")
    lower = ascii_text.lower().decode()
    secrets = [*_keys(text, ascii_text)] if _SHORTEST_RUN in ascii_text.translate(_AS_RUNS) else []
    if "PRIVATE KEY" in text:
        secrets += _private_keys(text)
    if "@" in text or any(map(lower.__contains__, _CONTEXTS)):
        secrets += _in_context(text, lower)
    for stem in filter(lower.__contains__, _STEMS):
        secrets += _assigned(text, lower, stem)
    found = [(start, end, "secret") for start, end in secrets]
    if emails and "@" in text:
        found += [(_outside_an_escape(written, start), end, "email") for start, end in _addresses(text)]
    return found


def is_secret_tag(tag: str, value: str) -> bool:
    """Whether the tag's name makes its whole value a secret. People split spend by tags, so a key's alias is none."""
    tag, lower = tag.lower(), value.lower()
    name = next((name for name in _NAME.finditer(f"{tag}=") if name.end() > len(tag)), None)
    if not name or _LABEL.search(tag) or len(value) < 4 or _NO_VALUE.match(lower):
        return False
    word = name["password"] or name["token"] or ""
    if word.startswith(("pass", "pw", "secret", "authorization")):
        return bool(name["password"] and not name["suffix"]) or bool(_LOOKS[_Proof.UNUSUAL].match(lower))
    return len(value) >= 16 and len(_SEAM.findall(value)) >= 5 and bool(word or _LOOKS[_Proof.GENERATED].match(lower))


def _unescaped(text: str) -> str:
    """The text at the same length, with each escape of JSON, XML or a URL turned into signs that act like its own."""
    if "\\" in text:
        text = _ESCAPED_SIGN.sub(_escaped_sign, text)
        for backslashes in ("\\\\", "\\") if "\\\\" in text else ("\\",):
            for letter, sign in _ESCAPES.items():
                text = text.replace(backslashes + letter, sign * (len(backslashes) + 1))
    for entity, quote in _ENTITIES.items() if "&" in text and _ENTITY.search(text) else ():
        text = text.replace(entity, quote.rjust(len(entity), "\\"))
    return text.replace("%40", "..@").replace("%3D", "===") if "%" in text else text


def _escaped_sign(escape: re.Match[str]) -> str:
    code, size = escape[1].lower(), len(escape[0])
    return "@".rjust(size, ".") if code == "0040" else {"003d": "=", "0026": "&", "002b": "+"}.get(code, " ") * size


def _outside_an_escape(text: str, start: int) -> int:
    """In a script without spaces, an address takes in the letters before it, as far as its length allows."""
    escape = text.rfind("\\u", max(start - 5, 0), start + 1)
    return start if escape < 0 else escape


def _without_overlaps(found: list[tuple[int, int, str]], text: str) -> list[tuple[int, int, str]]:
    kept: list[tuple[int, int, str]] = []
    for start, end, kind in sorted(found, key=lambda each: (each[0], each[2] == "email", -each[1])):
        # A backslash at the end belongs to the escape that follows.
        end = start + len(text[start:end].rstrip("\\"))
        if kept and start < kept[-1][1]:
            # What looks like an address at the end of a URL's password is its host.
            if end > kept[-1][1] and (kind == "secret" or "@" in text[kept[-1][1] + 1 : end]):
                kept[-1] = (kept[-1][0], end, "secret")
        elif start < end:
            kept.append((start, end, kind))
    return kept


def _keys(text: str, ascii_text: bytes) -> Iterator[Span]:
    """Looking only at long runs of a key's characters saves trying every shape at each character."""
    position = 0
    for run in _LONG_RUN.finditer(ascii_text.translate(_AS_RUNS)):
        while position < run.end() and (key := _KEY.search(text, max(run.start(), position), run.end())):
            # Some keys go on past the run.
            key = _KEY.match(text, key.start()) or key
            yield key.span()
            position = key.end()


def _private_keys(text: str) -> Iterator[Span]:
    """`head` and `tail` show a key with only one of its two marks."""
    position, is_open = 0, False
    for mark in _PEM_MARK.finditer(text):
        if mark[1] == "BEGIN":
            if body := _PEM_BODY.match(text, mark.end()):
                yield body.end() - len(body[0].lstrip()), body.end()
        elif not is_open and (body := _PEM_BODY_BACKWARDS.match(text[position : mark.start()][::-1])):
            yield mark.start() - body.end(), mark.start() - body.end() + len(body[0].lstrip())
        position, is_open = mark.end(), mark[1] == "BEGIN"


def _in_context(text: str, lower: str) -> Iterator[Span]:
    if "@" in text:
        for url in _URL_PASSWORD.finditer(text):
            if not _NO_VALUE.match(lower, url.start(url.lastindex or 0)):
                yield url.span(url.lastindex or 0)
    for literal, pattern in _IN_CONTEXT:
        if literal in lower:
            yield from (found.span(1) for found in pattern.finditer(lower))
    if "basic" in lower:
        yield from (found.span(1) for found in _BASIC.finditer(lower) if _is_login(text[slice(*found.span(1))]))
    for literal, pattern in _BEFORE_PASSWORDS:
        position = lower.find(literal)
        while position >= 0 and (flag := pattern.search(lower, position)):
            position = flag.end()
            if value := _value(lower, position, _Proof.ANY):
                yield value
                position = value[1]


def _is_login(encoded: str) -> bool:
    login = base64.b64decode(encoded.rstrip("=")[:256].ljust(256, "A")).rstrip(b"\0")[:-1]
    return b":" in login and login.isascii()


def _assigned(text: str, lower: str, stem: str) -> Iterator[Span]:
    """The values of names such as `password`, in any of the ways that programs and people write them."""
    position = 0
    while (start := lower.find(stem, position)) >= 0:
        position = start + len(stem)
        if name := _NAME.match(lower, start):
            for value in _values(text, lower, name):
                yield value
                position = value[1]


def _values(text: str, lower: str, name: re.Match[str]) -> Iterator[Span]:
    before = lower[max(name.start() - 40, 0) : name.start() + 1]
    proof = _Proof.ANY if name["password"] else _Proof.LONG if name["token"] else _Proof.GENERATED
    if name["token"] and text.startswith("PASS: ", name.start()):
        # A test's verdict.
        return
    if proof == _Proof.GENERATED and text.endswith("_KEY", 0, name.start() + len("KEY")):
        proof = _Proof.UNUSUAL
    if name["suffix"]:
        proof = _Proof.UNUSUAL if name["password"] else _Proof.GENERATED
    if not (name["firm"] or _FLAG_START.search(before)):
        # In `ft:gpt-4o:acme:secret:9x`, colons join the parts of a name.
        if ":" in before.rpartition(" ")[2] and name[0].endswith(":"):
            return
        is_quoted = name["password"] and not name["list"] and _QUOTE.match(lower, name.end())
        proof = proof if is_quoted else max(proof, _Proof.UNUSUAL) if name["password"] else _Proof.GENERATED
    is_yaml = proof == _Proof.ANY and name["firm"] == ": " and name[0].startswith("pass") and _LINE_START.search(before)
    has_scheme = name["password"] == "authorization" and name.end() == name.end("firm")
    value = _value(lower, name.end(), proof, _REST_OF_LINE if is_yaml else _WITH_SCHEME if has_scheme else _BARE)
    while value:
        yield value
        following = _NEXT_IN_LIST.match(lower, value[1]) if "[" in (name["firm"] or "") else None
        value = following and _value(lower, following.end(), proof)


def _value(lower: str, start: int, proof: _Proof, bare: re.Pattern[str] = _BARE) -> Span | None:
    """The value that starts there, without its quotes, if it may be a secret."""
    quote = _QUOTE.match(lower, start)
    start = quote.end() if quote else start
    if not _LOOKS[proof].match(lower, start) or _NO_VALUE.match(lower, start):
        return None
    if quote and lower.startswith(quote[1], start):
        return None
    if quote and (closed := _QUOTED.match(lower, quote.start(1))):
        return start, closed.end()
    if not quote and _CODE.match(lower, start):
        return None
    found = (_UNCLOSED if quote else bare).match(lower, start)
    value = found[0].rstrip(" \t.,;)]}\\") if found else ""
    return (start, start + len(value)) if value else None


def _addresses(text: str) -> Iterator[Span]:
    at = end = 0
    while (at := text.find("@", at + 1)) >= 0:
        domain = _DOMAIN.match(text, at + 1)
        if domain and (local := _LOCAL_PART_BACKWARDS.match(text[max(at - 64, end) : at][::-1])):
            start = at - local.end()
            if not _NO_ADDRESS.fullmatch(text, start, domain.end()):
                end = domain.end()
                yield start, end
