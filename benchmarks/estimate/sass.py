"""What one warp of a kernel does, counted in its SASS."""

import re
from collections import Counter
from dataclasses import dataclass

# The unit that an opcode keeps busy. All others only take a slot to issue.
UNITS = {
    "mma": r"[IH]MMA",
    "special": r"(I2F|F2I|F2F|I2I|FRND)\b|MUFU",
    "imad": r"IMAD|IDP",
    "float": r"FFMA|FMUL|FADD",
    "alu": r"IADD3|LOP3|SHF|PRMT|SEL|FSEL|[FI]SETP|[FI]MNMX|VIMNMX|VIADD|LEA|MOV|I2IP|F2IP|I2FP"
    r"|F2FP|SGXT|CS2R|IABS",
}
LINE = re.compile(
    r"(?P<label>\.L_\w+):|/\*\w{4,}\*/\s+(?P<guard>@\S+ )?(?P<opcode>[\w.]+)(?P<rest>[^;]*);"
    r".*\n\s+/\* 0x(?P<control>\w+)"
)


@dataclass
class Instruction:
    opcode: str
    guard: str | None
    # The cycles that ptxas has the warp wait after it.
    stall: int
    repeats: int = 1

    @property
    def warp_bytes(self) -> int:
        sizes = {r"\.128": 16, r"\.64": 8, r"\.[US]8": 1, r"\.[US]16": 2}
        return 32 * next((n for suffix, n in sizes.items() if re.search(suffix, self.opcode)), 4)


def read(sass: str, trips: list[int]) -> list[Instruction]:
    """`sass` is what `nvdisasm -hex` prints, and `trips` has each loop's count in order."""
    code: list[Instruction] = []
    labels: dict[str, int] = {}
    counts = iter(trips)
    for line in LINE.finditer(sass):
        if line["label"]:
            labels[line["label"]] = len(code)
            continue
        code.append(Instruction(line["opcode"], line["guard"], int(line["control"], 16) >> 41 & 15))
        target = re.search(r"`\((.*)\)", line["rest"])
        if line["opcode"].startswith("BRA") and target and target[1] in labels:
            count = next(counts, 1)
            for instruction in code[labels[target[1]] :]:
                instruction.repeats *= count
        if line["opcode"] == "EXIT" and not line["guard"]:
            break
    assert next(counts, None) is None, "a loop of the IR is not in the SASS"
    return code


def count_phases(code: list[Instruction]) -> list[Counter[str]]:
    """The work before the first barrier, up to the last mma, and after that."""
    barrier = next((i for i, each in enumerate(code) if each.opcode.startswith("BAR")), 0)
    last_mma = max((i for i, each in enumerate(code) if "MMA" in each.opcode), default=-1)
    phases: list[Counter[str]] = [Counter() for _ in range(3)]
    for i, each in enumerate(code):
        phase = phases[2 if i > last_mma else i >= barrier]
        opcode, repeats = each.opcode, each.repeats
        phase.update(issue=repeats, stall=each.stall * repeats)
        phase[next((unit for unit, ops in UNITS.items() if re.match(ops, opcode)), "")] += repeats
        if re.match(r"LDGSTS|LDS|STS", opcode) and each.guard != "@!PT ":
            passes = 4 if opcode.startswith("LDSM") else max(each.warp_bytes // 128, 1)
            phase["shared"] += passes * repeats
        # Copies run behind the main loop, wherever they start.
        if opcode.startswith("LDGSTS"):
            phases[1]["copied"] += each.warp_bytes * repeats
        elif re.match(r"(LDG|STG)\b", opcode):
            phase["loaded" if opcode[0] == "L" else "stored"] += each.warp_bytes * repeats
    return phases
