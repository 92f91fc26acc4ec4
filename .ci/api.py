"""Holds the crate `regraft` to its released API, as rustdoc's pages show it.

    cargo doc --workspace --no-deps
    python .ci/api.py target/doc/regraft             # fails if a released line is gone
    python .ci/api.py target/doc/regraft --release   # adds what is new to the listing

The listing only grows. A line may be reworded only where no caller can tell, as when a new rustdoc prints it
differently.
"""

import argparse
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LISTING = Path(__file__).parents[1] / "tests" / "released" / "rust.txt"

# Negative impls promise nothing, and users can name neither these traits nor the views outside `ops`.
UNPROMISED = re.compile(r"!|\b(Freeze|UnsafeUnpin|StructuralPartialEq) for|View for (?!ops::)")

# The sections of a page that follow from other types' impls.
DERIVED_SECTIONS = ("blanket-implementations", "deref-methods")


def plain(markup: str) -> str:
    """Code without its markup. A type has the name under which `regraft` exports it."""
    markup = re.sub(r'<a [^>]*title="(?:struct|enum|trait|type) regraft::([\w:]+)">\w+</a>', r"\1", markup)
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*tooltip.*?</a>", "", markup)
    markup = markup.replace('<div class="where">', " ").replace("]</div>", "] ")
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def one_line(code: str) -> str:
    """Code without its layout and its parameters' names, which no caller depends on."""
    code = " ".join(code.split()).replace("( ", "(").replace(", )", ")").rstrip(",;")
    return re.sub(r"(\(|, )[a-z_]\w*: ", r"\1", code) if re.search(r"\bfn\b", code) else code


def declaration(kind: str, code: str) -> Iterator[str]:
    """An item as one line. If it may gain fields or variants, each of those is a line of its own."""
    head, _, body = code.partition("{")
    if kind == "trait":
        yield head
        required = re.findall(r"^ +((?:fn|type|const) [^{};]*(?:; [^{};]*)*);$", body, re.MULTILINE)
        yield "requires " + ("; ".join(required) or "nothing")
    elif kind in ("struct", "enum") and ("#[non_exhaustive]" in head or "/* private fields */" in body):
        yield head.replace("#[non_exhaustive]", "")
        body = body.removesuffix("}").replace("/* private fields */", "")
        yield from (member for member in re.split(r",\n {4}(?=[^\s})])", body) if member.strip())
    else:
        yield code


def members(page: str) -> Iterator[str]:
    """The methods, constants and trait impls on an item's page."""
    for section in page.split('<h2 id="')[1:]:
        if section.startswith(DERIVED_SECTIONS):
            continue
        trait_impl = None
        for level, markup in re.findall(r'<h([34]) class="code-header">(.*?)</h\1>', section, re.DOTALL):
            code = one_line(plain(markup))
            if level == "3" and code.startswith("impl"):
                trait_impl = code if " for " in code else None
                if trait_impl and not UNPROMISED.search(code):
                    yield code
            elif level == "4" and not trait_impl:
                yield code
            elif level == "4" and code.startswith("type "):
                yield f"{trait_impl} {{ {code} }}"


def documented(folder: Path) -> Iterator[str]:
    index = (folder / "all.html").read_text(encoding="utf-8")
    for file, kind, name in re.findall(r'<li><a href="((?:\w+/)*(\w+)\.\w+\.html)">([\w:]+)</a>', index):
        page = (folder / file).read_text(encoding="utf-8")
        code = page.partition('<pre class="rust item-decl">')[2].partition("</pre>")[0]
        for line in [*declaration(kind, plain(code)), *members(page)]:
            yield f"{name}: {one_line(line)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("docs", type=Path, help="the folder of the crate's pages")
    parser.add_argument("--release", action="store_true", help="add what is new to the listing")
    args = parser.parse_args()

    released = set(LISTING.read_text(encoding="utf-8").splitlines())
    current = set(documented(args.docs))
    if gone := sorted(released - current):
        sys.exit("\n".join(["These released items are gone or have changed:", *gone]))
    if args.release:
        LISTING.write_text("".join(f"{line}\n" for line in sorted(current)), encoding="utf-8")


if __name__ == "__main__":
    main()
