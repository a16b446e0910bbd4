"""`python -m benchmarks [--list] [NAME [OPTIONS]]`. With no name: reads and import."""

import argparse
import ast
import subprocess
import sys
from pathlib import Path

USUAL = ("reads", "import")


def _benchmarks() -> dict[str, str]:
    """Each module here that can be run, with the first line of its docstring. None is imported to find out."""
    sources = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("[!_]*.py"))}
    return {
        name: (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
        for name, source in sources.items()
        if 'if __name__ == "__main__"' in source
    }


def main() -> None:
    known = _benchmarks()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--list", action="store_true", help="say what each benchmark measures")
    parser.add_argument("name", nargs="?", choices=known)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="the benchmark's own; try NAME --help")
    asked = parser.parse_args()
    if asked.list:
        print("\n".join(f"{name:10} {summary}" for name, summary in known.items()))
        return
    for name in [asked.name] if asked.name else USUAL:
        if status := subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *asked.options]).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
