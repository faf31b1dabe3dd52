from io import BytesIO

import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from apps.engine import loop
from apps.engine.tools.documents import read_document


def read(name, content):
    return loop.submit(read_document(name, content)).result()


def pdf_saying(text):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): each for key, each in entries.items()})

    writer, drawing, saved = PdfWriter(), StreamObject(), BytesIO()
    page = writer.add_blank_page(200, 200)
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    drawing.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
    page.update(named(Resources=named(Font=named(F1=font)), Contents=writer._add_object(drawing)))
    writer.write(saved)
    return saved.getvalue()


def test_a_pdf_reads_as_its_text():
    assert read("Bill.PDF", pdf_saying("Total 42")).text.split() == ["Page", "1:", "Total", "42"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_the_same_as_editors_save_it(encoding):
    assert read("a.csv", "café,1".encode(encoding)).text == "café,1"


@pytest.mark.parametrize("name", ["a.xlsx", "a.pdf", "a.png", "a.bin"])
def test_a_broken_file_is_refused_by_name(name):
    result = read(name, b"\x80\x81 broken")
    assert result.failed
    assert result.text.startswith(name)
