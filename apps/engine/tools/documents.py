"""A file as a model can take it: text, or an image."""

import json
import re

from apps.engine.prompts import Image, Result
from apps.engine.sandbox import api as sandbox

LARGEST_IMAGE = 3_750_000  # Anthropic's 5 MB, the lowest limit, counts base64.
IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)
LONGEST_TEXT = 2_000_000
# These parsers meet files that an agent wrote, so they run in the sandbox.
WORKBOOK = """
import csv, sys, openpyxl
books = [openpyxl.load_workbook("/input/file.xlsx", read_only=True, data_only=each)
         for each in (True, False)]
out = csv.writer(sys.stdout, lineterminator="\\n")
for values, formulas in zip(*(book.worksheets for book in books)):
    print(f"Sheet: {values.title}")
    for sheet in (values, formulas):
        sheet.reset_dimensions()
    for row in zip(values.values, formulas.values):
        out.writerow([formula if value is None else value for value, formula in zip(*row)])
"""
PDF = """
import pypdf
for number, page in enumerate(pypdf.PdfReader("/input/file.pdf").pages, 1):
    print(f"Page {number}:", page.extract_text() or "[No text on this page.]", sep="\\n")
"""
SCRIPTS = {".xlsx": WORKBOOK, ".xlsm": WORKBOOK, ".pdf": PDF}


def read_image(name: str, content: bytes) -> Result:
    """By its content, since a provider refuses the whole call over one mislabelled image."""
    if not (found := SIGNATURES.match(content)):
        return Result(f"{name} is not a PNG, JPEG, GIF or WebP image.", failed=True)
    if len(content) > LARGEST_IMAGE:
        return Result(f"{name} is over the limit of 3.75 MB for an image.", failed=True)
    return Result(f"The image {name} follows.", [Image(name, f"image/{found.lastgroup}", content)])


async def read_document(name: str, content: bytes) -> Result:
    ending = "." + name.rpartition(".")[2].lower()
    if ending in IMAGE_ENDINGS:
        return read_image(name, content)
    if ending in SCRIPTS:
        folders = {"input": {"file.pdf" if ending == ".pdf" else "file.xlsx": content}}
        limits = sandbox.Limits(seconds=60, printed_characters=LONGEST_TEXT)
        ran = await sandbox.run_script(SCRIPTS[ending], folders, limits, writes_output=False)
        if ran.error:
            return Result(
                f"{name} cannot be read: {ran.error.strip().splitlines()[-1]}", failed=True
            )
        return Result(ran.printed)
    try:
        return Result(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError:
        return Result(f"{name} is not Unicode text, a workbook, a PDF or an image.", failed=True)
