"""What a file is, by its first bytes. Its name never counts."""

import re
from typing import Literal, TypeAlias

from oddsmith.errors import DataError

Compression: TypeAlias = Literal["gzip", "bzip2", "xz", "zstd", "zip"]
Statistical: TypeAlias = Literal["dta", "sav", "por", "sas7bdat", "xport"]
Format: TypeAlias = (
    Compression | Statistical | Literal["parquet", "arrow", "json", "workbook", "text"]
)

_SAS = rb"\0{12}\xc2\xea\x81"
_BOM = rb"(?:\xef\xbb\xbf)?"
_SIGNATURES: dict[Format, bytes] = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1\0|FEA1\0|\xff{4}",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE|.{456,470}SPSSPORT",
    "sas7bdat": _SAS + rb"\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "json": _BOM + rb'\s*(?:\[\s*)?\{\s*["}]',
}
_LIBSVM_ROW = rb"[-+.,\d]++(?: qid:\d+)?(?:[ \t]+\d+:[-+.\deE]+)++[ \t]*+(?:#[^\n]*+)?\r?\n"
_EXPORT = "Export the table as CSV or Parquet."
_UNREAD = {
    _BOM + rb"(?i:(?:\s*%[^\n]*+)*+\s*@relation\s)": (
        "an ARFF file. Read it with scipy.io.arff.loadarff, or export it as CSV."
    ),
    rb"(?:#[^\n]*+\n)*+(?:%s){2}" % _LIBSVM_ROW: (
        "libsvm text. Read it with sklearn.datasets.load_svmlight_file, and fit the arrays."
    ),
    _SAS + rb"\x63": "a SAS catalogue, which holds only value labels. Name the .sas7bdat file.",
    rb"\*\*COMPRESSED\*\* |LIB CONTROL ": "a SAS CPORT file. Restore it with PROC CIMPORT.",
    rb".{8}ENCRYPTEDSAV": "an encrypted SPSS file. Save it without a password.",
    rb"PARE.{0,64}[\0-\x08]": "an encrypted Parquet file. Write it without encryption.",
    rb".{257}ustar[\0 ][0 ][0\0]": "a tar archive. Unpack it first.",
    rb"7z\xbc\xaf\x27\x1c": "a 7z archive. Unpack it first.",
    rb"Rar!\x1a\x07": "a RAR archive. Unpack it first.",
    rb"RD[AX][23]\n|X\n\0\0\0[\x02\x03]": f"an R data file. {_EXPORT}",
    rb"SQLite format 3\0": f"a SQLite database. {_EXPORT}",
    rb"\x89HDF\r\n": f"an HDF5 file. {_EXPORT}",
}


def format_of(head: bytes, name: str) -> Format:
    for found, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return found
    for signature, what in _UNREAD.items():
        if re.match(signature, head, re.DOTALL):
            raise DataError(f"{name} is {what}")
    return "text"


def damaged(name: str, what: str, error: BaseException | str) -> DataError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return DataError(f"{name} is a damaged {what} file ({cause}). Copy it again.")
