"""Text that is plainly a quantity, but in a form that could be read in two ways: "1,234", "76kg" or "01/02/03".

Such text is never converted. It is only told from codes, by the shape of a sample of its different values, and with no
list of currencies, units or months.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from fastforest.data.frames.spellings import is_marker, parse_date, parse_duration, parse_number
from fastforest.data.inference.text_columns import are_integers, has_code_digits, repeats_often

_FIRST_SAMPLE_SIZE, _SAMPLE_SIZE = 8, 200
_NEARLY_ALL = 0.9
_MAX_UNITS = 6  # One column may mix a few, such as "kB", "MB" and "GB". Many different ones are parts of codes.
_MAX_DATE_WORDS = 24  # Each month may have a short name and a long one.
_MAX_LENGTH = 60  # No quantity has more characters, and the patterns below stay quick.

_DIGIT = re.compile(r"\d")
_WORD = r"[^\W\d_]"
_NUMBER = (
    r"(?:[1-9]\d{0,2}(?P<separator>[,.'’ \xa0\u202f])(?:\d\d(?P=separator))*\d{3}(?:(?P=separator)\d{3})*(?!\d)|\d+)"
    r"(?:(?!(?P=separator))[.,]\d+)?|[.,]\d+"
)
# A number, with what stands before it, its unit, and up to three more numbers with theirs, as in "2h 50m".
_AMOUNT = re.compile(
    rf"(?P<prefix>\D{{0,8}}?)(?P<number>{_NUMBER})(?P<unit>\D{{0,20}}?(?:(?<=[a-z])[23](?!\d))?)"
    r"(?P<rest>(?:\d+(?:[.,]\d+)?\D{1,12}){0,3})"
)
_SIGNS = " \xa0\u202f+-−()<>~≈≤≥="
_INNER_UNIT = re.compile(rf" ?(?:{_WORD}+[.,]?|['′°]) ?")  # between two numbers, unlike the marks in a range or a pair
# What follows the number in a file's name, an e-mail address, a street address or a sentence.
_CODE_ENDING = re.compile(rf"[-_.#:]{_WORD}|.*[@_]|\s*[A-Z]\w\w+\.? [A-Z]|\s*(?:\S+\s+){{3}}\S")
_CURRENCY_IN_LETTERS = re.compile(rf"[-−(]?{_WORD}{{1,3}}\.?(?:\s[-−]?)?")  # short, and with no dash as in "SKU-123"
_PLAIN_CODE = re.compile(rf"{_WORD}+\d+|.*[_@].*")
_SUM_OF_MONEY = re.compile(rf"\d[,.]\d{{3}}\b|{_WORD}{{2}}\d+[.,]\d\d$")
_CODE_START = re.compile(rf"{_WORD}.*\d")

_CLOCK = re.compile(
    r"(?:,? (?:[a-z]{1,2} )?|[T:]|^)[0-2]?\d(?:[:h][0-5]\d(?::[0-5]\d)?(?:[.,]\d+)?|\.[0-5]\d\.[0-5]\d)"
    r"(?: ?[AaPp]\.?[Mm]\.?)?(?: ?[A-Z]{1,4}\b)?(?: ?[+-]\d\d:?(?:\d\d)?)?(?= |$)"
)
_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:1[5-9]|2[01])\d\d"
_NAME, _GAP = rf"(?P<name>{_WORD}{{3,12}})\.?", r"[-/., ]{0,2}"
_NTH, _OF = rf"{_WORD}{{0,2}}", rf"(?:{_WORD}{{2}} )?"  # as in "19th of March" and "19 de marzo de 2020"
_WEEKDAY = rf"(?:{_WORD}{{2,12}}\.?,? )??"
_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"{_WEEKDAY}(?:{_DAY}[-/.] ?{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.] ?{_YEAR}\.?",
        rf"{_YEAR}[-/.] ?{_MONTH}[-/.] ?{_DAY}\.?|{_YEAR}{_WORD} ?{_MONTH}{_WORD} ?{_DAY}{_WORD}",
        # With a short year and points, only fields of two digits tell a date from a version, such as 1.2.10.
        rf"(?:{_DAY}[-/]{_MONTH}|{_MONTH}[-/]{_DAY})[-/]\d\d|\d\d[-/]{_MONTH}[-/]{_DAY}"
        rf"|(?=.{{8}}$)(?:{_DAY}\.{_MONTH}|{_MONTH}\.{_DAY})\.\d\d",
        rf"{_MONTH}[-/]{_YEAR}|{_YEAR}[-/](?:0[1-9]|1[0-2])",
        rf"{_WEEKDAY}{_DAY}{_NTH}?{_GAP}{_OF}{_NAME}{_GAP}{_OF}(?:{_YEAR}|\d\d)",
        rf"{_WEEKDAY}{_NAME}{_GAP}{_DAY}{_NTH}[-/., ]{{1,2}}(?:{_YEAR}|\d\d)",
        rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",
        rf"{_NAME}[-/ ](?:{_YEAR}|\d\d)",
        rf"{_DAY}[-/ ]{_NAME}",
    )
]


class _Amount(NamedTuple):
    text: str
    prefix: str  # a currency or a word, without signs and spaces
    number: str
    units: tuple[str, ...]


def find_quantity(levels: Sequence[object], count_rows: Callable[[], int]) -> str | None:
    """If nearly all the sorted levels are one kind of quantity, a level that is not safe to read. Otherwise None."""
    first_sample = _sample(levels, _FIRST_SAMPLE_SIZE)
    if 2 * sum(map(_may_be_quantity, first_sample)) < max(len(first_sample), 1):
        return None
    sample = _sample(levels, _SAMPLE_SIZE)
    needed = _NEARLY_ALL * len(sample)
    numbers = [text for text in sample if parse_number(text) is not None]
    if len(numbers) >= needed:
        return _find_among_numbers(levels, numbers, count_rows)
    others = [text for text in filterfalse(set(numbers).__contains__, sample) if len(text) <= _MAX_LENGTH]
    if len(others) >= needed and len(times := _times(others)) >= needed:
        return next(filterfalse(_is_standard_time, chain(times, _texts(levels))), None)
    amounts = _amounts(others)
    is_quantity = amounts and len(numbers) + len(amounts) >= needed and not has_code_digits(numbers)
    return amounts[len(amounts) // 2].text if is_quantity else None


def _texts(levels: Iterable[object]) -> list[str]:
    return [text.strip() for text in map(str, levels) if not is_marker(text)]


def _sample(levels: Sequence[object], size: int) -> list[str]:
    return _texts(levels[:: len(levels) // size + 1])


def _may_be_quantity(text: str) -> bool:
    """A quick test of one cell, which rules out words and most codes."""
    if len(text) > _MAX_LENGTH or not _DIGIT.search(text) or _PLAIN_CODE.fullmatch(text):
        return False
    return parse_number(text) is not None or _read_amount(text) is not None or _time_word(text) is not None


def _find_among_numbers(levels: Sequence[object], numbers: list[str], count_rows: Callable[[], int]) -> str | None:
    """For plain numbers with a few other cells, such as "<0.5" or "broken". Codes may have such cells too."""
    if has_code_digits(numbers) or "".join(map(str, levels)).isdigit():
        return None
    non_numbers = [text for text in _texts(levels) if parse_number(text) is None]
    if are_integers(numbers) and repeats_often(len(levels), count_rows()):
        # Integers that repeat are codes, unless the large ones have separators, as in "1,200".
        amounts = _amounts(text for text in non_numbers[:_SAMPLE_SIZE] if len(text) <= _MAX_LENGTH)
        return next((amount.text for amount in amounts if not amount.number.isdigit()), None)
    others = list(filterfalse(_CODE_START.match, non_numbers))
    return others[0] if 2 * len(others) > len(non_numbers) else None


def _is_standard_time(text: str) -> bool:
    return parse_date(text) is not None or parse_duration(text) is not None


def _time_word(text: str) -> str | None:
    """The word that stands for the month in a date, "" for a date or time that needs none, and None for other text."""
    date = _CLOCK.sub("", text, count=1).strip()
    if not date or _is_standard_time(text):
        return ""
    if not (match := next(filter(None, (pattern.fullmatch(date) for pattern in _DATES)), None)):
        return None
    return (match.groupdict().get("name") or "").lower() if date == text else ""  # A time of day leaves no doubt.


def _times(texts: list[str]) -> list[str]:
    """The texts that are dates, times of day or durations."""
    words = {text: word for text in texts if (word := _time_word(text)) is not None}
    n_words = len(set(words.values()) - {""})
    # Months are a few different words. A column of "Lot 12" has one, and a column of number plates has hundreds.
    fewest = 3 if all(_has_two_numbers(text) for text, word in words.items() if word) else 10
    return [text for text, word in words.items() if not word or fewest <= n_words <= _MAX_DATE_WORDS]


def _has_two_numbers(text: str) -> bool:
    return len(re.findall(r"\d+", text)) >= 2


def _amounts(texts: Iterable[str]) -> list[_Amount]:
    """The texts that are a number with separators, a currency or a common unit. It is empty if they are codes."""
    amounts = [amount for amount in map(_read_amount, texts) if amount]
    common = Counter(word for amount in amounts for word in {amount.prefix, *amount.units} if word)
    allowed = {"", *(word for word, _ in common.most_common(_MAX_UNITS))}
    amounts = [amount for amount in amounts if allowed.issuperset([amount.prefix, *amount.units])]
    return [] if not amounts or _are_codes(amounts) else amounts


def _read_amount(text: str) -> _Amount | None:
    if not (match := _AMOUNT.fullmatch(text)) or _CODE_ENDING.match(match["unit"]):
        return None
    prefix, number = match["prefix"].strip(_SIGNS), match["number"]
    if prefix and not _has_currency_sign(prefix) and not _CURRENCY_IN_LETTERS.fullmatch(match["prefix"]):
        return None
    if match["rest"] and not _INNER_UNIT.fullmatch(match["unit"]):
        return None
    if (prefix and match["rest"]) or (match["prefix"] == "+" and match["separator"] == " "):
        return None  # These are postcodes, such as "SW 1A 1AA", and phone numbers.
    units = [match["unit"], *re.findall(r"[^\d.,]+", match["rest"])]
    return _Amount(text, prefix, number, tuple(unit.strip(" \xa0\u202f)") for unit in units))


def _has_currency_sign(text: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in text)


def _are_codes(amounts: list[_Amount]) -> bool:
    numbers = [amount.number for amount in amounts]
    prefixes = {amount.prefix for amount in amounts} - {""}
    units = {unit for amount in amounts for unit in amount.units} - {""}
    if any(map(_has_currency_sign, prefixes | units)):
        return False
    if has_code_digits([amount.number for amount in amounts if len(amount.units) == 1]):
        return True
    # Letters that touch the number make a code, such as "u17" or "v1.2", unless they stand before a sum of money.
    is_attached = any(re.match(rf"\W*{_WORD}+\.?\d", amount.text) for amount in amounts)
    if is_attached and (len(prefixes) > 1 or not any(_SUM_OF_MONEY.search(amount.text) for amount in amounts)):
        return True
    if not all(map(str.isdigit, numbers)):
        # Phone numbers and IP addresses have three or four full groups, parted by spaces or points.
        return not prefixes | units and all(re.fullmatch(r"\d{3}(?:[ .]\d{3}){2,3}", number) for number in numbers)
    has_one_width = len(set(map(len, numbers))) == 1
    if prefixes and not units:
        # "EUR 765" has the form of a currency's code, and "Rs. 765" or "kr 765" that of its short name. Such a name
        # numbers things instead if the numbers have one width, or are counted from the start.
        if all(re.fullmatch("[A-Z]{3}", prefix) for prefix in prefixes):
            return len(prefixes) > 3
        is_short_name = len(prefixes) == 1 and re.fullmatch(r"\w[a-z]\.?", min(prefixes))
        return not is_short_name or has_one_width or min(map(int, numbers)) <= 2
    # Letters that start with A number seats, flats and versions, and hexadecimal digits make ids.
    return "a" in map(str.lower, units) or (has_one_width and len(units) > 2 and all(map(str.isupper, units)))
