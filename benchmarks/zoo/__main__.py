"""`python -m benchmarks.zoo [NAME...]` prepares models ahead of time and prints their paths."""

import argparse

from benchmarks.zoo import MODELS, model_path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description="Export the zoo's models.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MODELS)}")
    names = parser.parse_args().names or list(MODELS)
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"no such model: {', '.join(unknown)}")
    for name in names:
        for exporter in MODELS[name].exporters:
            print(model_path(name, exporter), flush=True)


if __name__ == "__main__":
    main()
