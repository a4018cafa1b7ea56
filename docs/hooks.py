"""MkDocs hooks that fill in the pages whose text lives elsewhere."""

import re
from pathlib import Path

import typer

from molscatter.cli import app

ROOT = Path(__file__).parents[1]


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "cli.md":
        return markdown + command_reference()
    if page.file.src_uri == "changelog.md":
        return re.sub(r"\]\(docs/", "](", (ROOT / "CHANGELOG.md").read_text("utf-8"))
    return markdown


def command_reference():
    group = typer.main.get_command(app)
    root = group.context_class(group, info_name="molscatter", terminal_width=96)
    sections = []
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=name, parent=root)
        sections.append(f"\n## {name}\n\n```text\n{command.get_help(context)}\n```\n")
    return "".join(sections)
