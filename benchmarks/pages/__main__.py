"""Write the manual's tables and the README's figures from benchmarks/results/.

    python -m benchmarks.pages

It fits nothing and needs no data.
"""

from benchmarks import pages


def main() -> None:
    for path, text in pages.texts().items():
        path.write_text(text, "utf-8", newline="\n")
        print(f"Wrote {path}", "(NO RESULTS)" * (text == pages.UNMEASURED))


if __name__ == "__main__":
    main()
