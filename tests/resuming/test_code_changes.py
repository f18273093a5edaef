import pytest

from mwpy.resuming.code_changes import changed_names

OLD = """\
import math
LIMIT = 3
class Item:
    n: int
    def cost(self):
        return math.sqrt(self.n) * LIMIT
def helper(x=1):
    return x
def main():
    print(helper())
if __name__ == "__main__":
    main()
"""


def changes(old, new):
    assert old in OLD
    edited = {"app.py": OLD.replace(old, new).encode()}
    return changed_names({"app.py": OLD.encode()}, edited, ["Item"]).get("app.py")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 3", "LIMIT = (0x3)  # Three."),
        ("    return x", '    "Gives x."\n\n    return (x)'),
        ("\n", "\r\n"),
        ("import math", "import sys\nimport math"),
        ("    n: int", "    n: int\n    label: str = ''"),
        ("print(helper())", "print('done', helper())"),
        ("    main()\n", "    print('starting')\n    main()\n"),
    ],
)
def test_what_cannot_change_an_answer(old, new):
    assert changes(old, new) is None


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("LIMIT = 3", "LIMIT = 3.0", ["LIMIT"]),
        ("x=1", "x=True", ["helper"]),
        ("* LIMIT", "/ LIMIT", ["Item.cost"]),
        ("import math", "import cmath as math", ["math"]),
        ("class Item:", "class Item(int):", ["Item"]),
        ("    n: int", "    n: int\n    label: str", ["Item.label"]),
        ("def helper", "@staticmethod\ndef helper", ["helper"]),
        ("def main", "LIMIT += 1\ndef main", ["(other statements)"]),
        ("    main()\n", "    LIMIT = 4\n    main()\n", ["LIMIT, as the script sets it"]),
        ("    print(helper())", "    Item.n = 2", ["main"]),
        ("def main():", "def main(:", []),
    ],
)
def test_what_can(old, new, names):
    assert changes(old, new) == names
