"""`python -m benchmarks [--list] [NAME [OPTIONS]]`. With no name: cost."""

import argparse
import ast
import subprocess
import sys
from pathlib import Path


def _benchmarks() -> dict[str, str]:
    """Each module or package here that can be run, with the first line of its docstring. None is imported."""
    here = Path(__file__).parent
    paths = {path.stem: path for path in here.glob("[!_]*.py")}
    paths |= {path.parent.name: path for path in here.glob("*/__main__.py") if path.parent.name != "baseline"}
    return {
        name: (ast.get_docstring(ast.parse(path.read_text())) or "").partition("\n")[0]
        for name, path in sorted(paths.items())
    }


def main() -> None:
    known = _benchmarks()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--list", action="store_true", help="say what each benchmark measures")
    parser.add_argument("name", nargs="?", choices=known, default="cost")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="the benchmark's own; try NAME --help")
    asked = parser.parse_args()
    if asked.list:
        print("\n".join(f"{name:10} {summary}" for name, summary in known.items()))
        return
    sys.exit(subprocess.run([sys.executable, "-m", f"benchmarks.{asked.name}", *asked.options]).returncode)


if __name__ == "__main__":
    main()
