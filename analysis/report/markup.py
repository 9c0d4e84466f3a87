"""Tables as Markdown and LaTeX, for a paper. Every value stays text."""

import re

from analysis.report.tables import Table

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\n": " ",
}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {"≥": r"$\geq$", "≤": r"$\leq$", "∞": r"$\infty$"} | {
    each: f"\\{each}" for each in "&%$#_{}"
}


def markdown(table: Table) -> str:
    def line(texts: list[str]) -> str:
        escaped = (re.sub(r"[\\|<>*`\[\]&]", r"\\\g<0>", " ".join(each.split())) for each in texts)
        return f"| {' | '.join(escaped)} |\n"

    return (
        line(table.headings) + "|---" * len(table.headings) + "|\n" + "".join(map(line, table.rows))
    )


def latex(table: Table) -> str:
    def line(texts: list[str]) -> str:
        return " & ".join(each.translate(str.maketrans(_LATEX)) for each in texts) + " \\\\\n"

    columns = "l" * len(table.headings)
    return (
        f"\\begin{{tabular}}{{{columns}}}\n\\hline\n{line(table.headings)}\\hline\n"
        f"{''.join(map(line, table.rows))}\\hline\n\\end{{tabular}}\n"
    )
