"""Figures as Markdown."""

NOT_MEASURED = "Not measured yet"


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def short(number):
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def judged(text, met):
    return text if met else f"{text} (missed)"


def machine(saved):
    about = saved["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    return f"\nOn {about['board']}, {about['cores']} cores, {about['system']}; {versions}.\n"


def share(part, whole, least):
    return judged(f"{part:,} of {whole:,}", part >= least * whole)
