"""Words that suggest a row is not data. Shape and arithmetic cover the languages not listed."""

import re

from mwpy_apps.common.table_numbers import CURRENCY


def _listed(text: str) -> frozenset[str]:
    return frozenset(" ".join(each.casefold().split()) for each in text.split(","))


TOTALS = _listed(
    """total, totals, subtotal, subtotals, sub total, grand total, sum total, summe, gesamt,
    gesamtsumme, zwischensumme, insgesamt, gesamtergebnis, totaux, sous total, total général,
    somme, totale, subtotale, totale complessivo, somma, totales, total general, total geral, suma,
    totaal, subtotaal, eindtotaal, totalt, summa, delsumma, i alt, yhteensä, kokku, razem, ogółem,
    celkem, součet, spolu, összesen, ukupno, skupaj, iš viso, kopā, toplam, ara toplam,
    genel toplam, jumlah, tổng, tổng cộng, итого, итог, всего, сумма, разом, всього, общо, укупно,
    σύνολο, المجموع, الإجمالي, مجموع, جمع, סך הכל, סה כ, कुल, योग, รวม, 合計, 合计, 小計, 小计,
    总计, 總計, 総計, 总和, 計, 합계, 소계, 총계"""
)
_SUBTOTALS = re.compile(
    r"sub ?tot|grand total|zwischensumme|sous total|delsumma|ara toplam|小[計计]|소계"
)
# A program may take these as values, as in `--reduce mean`.
STATISTICS = _listed(
    """sum, sums, Σ, ∑, average, averages, avg, mean, median, std, stdev, std dev,
    standard deviation, minimum, maximum, durchschnitt, mittelwert, ø, moyenne, promedio, média,
    gemiddelde, średnia, среднее, 平均, 平均值, 평균"""
)
# These also name things and people.
MAYBE_STATISTICS = _listed("all, overall, combined, count, media, som, soma, min, max")
SETTINGS = _listed(
    """auto, automatic, default, none, null, nil, na, n a, nan, inf, infinity, unlimited, all, max,
    off, on, true, false, yes, no, random, adaptive"""
)
UNIT_LABELS = _listed("unit, units, einheit, einheiten, unité, unités, unidad, unidades, unità")

# No k, m, b or %: after a number they may be a factor.
MEASURES = _listed(
    """mg, g, kg, kgs, t, lb, lbs, oz, gram, grams, kilo, kilos, kilograms, pounds, ounces, tons,
    tonnes, ml, l, mm, cm, km, ft, m², m³, ms, s, sec, seconds, min, minutes, h, hr, hrs, hours,
    day, days, kb, mb, gb, tb, kib, mib, gib, w, kw, kwh, kcal, pts, points, pcs, \u0433, кг"""
)
_SPELT_OUT = _listed(
    "kelvin, celsius, degrees, meter, meters, metre, metres, percent, second, pieces"
)
_SYMBOL = r"[pnµμumcdhkMG]?(?:m|g|s|K|Pa|N|J|W|V|A|Hz|Ω|mol|bar|rad|eV|L)|°[CF]?|deg|rpm|psi|%"
_UNIT_PART = re.compile(rf"(?:{_SYMBOL}|{CURRENCY.pattern})(?:\^?-?\d|[²³])?")
_BRACKETED = re.compile(r"\[[^,]*\]|\([^,]*\)")
_NOT_IN_WORDS = re.compile(r"[\s!-/:-@\[-`{-~\uff1a\u05f4]+")


def wording(cell: str) -> str:
    """Its words in lower case, without punctuation."""
    return _NOT_IN_WORDS.sub(" ", cell.casefold()).strip()


def is_total(words: str) -> bool:
    """Nothing else is called a subtotal, so that word may have others beside it."""
    return words in TOTALS or _SUBTOTALS.match(words) is not None


def has_total(words: str) -> bool:
    among = not TOTALS.isdisjoint(words.split())
    return among or is_total(words) or words.startswith("sum of ")


def is_unit(cell: str) -> bool:
    if _BRACKETED.fullmatch(cell):
        return not re.fullmatch(r"[\d\W]*\d[\d\W]*", cell)
    parts = re.split(r"[/*· ]", cell.removeprefix("in ").removeprefix("1/"))
    known = MEASURES | _SPELT_OUT
    return all(part.casefold() in known or _UNIT_PART.fullmatch(part) for part in parts)
