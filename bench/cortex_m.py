#!/usr/bin/env python3
"""Run generated C on an emulated Cortex-M and count the instructions of one inference.

    cortex_m.py m4|m55 net.c CASE      # prints one JSON object

net.c comes from `modelc build CASE/model.tflite -o net.c --no-std --target cortex-m4` (or cortex-m55).
Needs numpy, and Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm ($QEMU names
another binary). Counts are exact to one timer tick and repeat; they are instructions, not cycles.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

# board, compiler flags, instructions per SysTick tick under -icount shift=0, flash and RAM addresses
BOARDS = {
    "m4": ("mps2-an386", ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16"], 40.0, 0x0, 0x20000000),
    "m55": ("mps3-an547", ["-mcpu=cortex-m55"], 31.25, 0x0, 0x21000000),
}

LINKER = """SECTIONS {
  . = %#x; .text : { KEEP(*(.vectors)) *(.text*) }
  . = %#x; .rodata : { *(.rodata*) } .data : { *(.data*) } .bss : { *(.bss*) *(COMMON) }
  . = ALIGN(8) + 0x10000; stack_top = .;
}"""

MAIN = r"""
#include <stdint.h>
#include <string.h>
#include "net.h"
%s
static unsigned char arena[NET_ARENA_BYTES + 1];
#define REG(address) (*(volatile uint32_t *)(address))
static void semihost(int call, const void *argument) {
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
static void print(uint32_t value) {
    char text[12] = {[10] = '\n'}, *at = text + 10;
    do *--at = '0' + value %% 10; while (value /= 10);
    semihost(4, at);
}
static void stop(void) { semihost(0x18, (void *)0x20026); }
__attribute__((noinline)) static void measure(void) {
    int failed = net_init(arena, sizeof arena);
    REG(0xE000E014) = 0xFFFFFF, REG(0xE000E018) = 0, REG(0xE000E010) = 5;
    while (!REG(0xE000E018)) {}
    uint32_t before = REG(0xE000E018);
    failed |= net_invoke(arena, inputs, outputs);
    print(before - REG(0xE000E018));
    print(!failed && %s);
}
void reset(void) { REG(0xE000ED88) |= 0xF << 20; __asm__ volatile("dsb; isb"); measure(); stop(); }
extern char stack_top[];
__attribute__((section(".vectors"), used)) static const void *const vectors[] = {stack_top, reset, stop, stop};
"""


def driver(case: Path) -> str:
    """A main program that holds the case's first data set and compares the outputs with it."""
    lines, names = [], {}
    for kind in ("input", "output"):
        arrays = [np.load(p) for p in sorted(case.glob(f"test_data_set_0/{kind}_*.npy"))]
        names[kind] = [f"{kind}{k}" for k in range(len(arrays))]
        for name, x in zip(names[kind], arrays, strict=True):
            lines.append(f"static _Alignas(8) const unsigned char {name}[] = {{{','.join(map(str, x.tobytes()))}}};")
    lines += [f"static _Alignas(8) unsigned char got_{n}[sizeof {n}];" for n in names["output"]]
    lines.append(f"static const void *const inputs[] = {{{', '.join(names['input'])}}};")
    lines.append(f"static void *const outputs[] = {{{', '.join('got_' + n for n in names['output'])}}};")
    return MAIN % ("\n".join(lines), " && ".join(f"!memcmp(got_{n}, {n}, sizeof {n})" for n in names["output"]))


def measure(cpu: str, source: Path, case: Path) -> dict[str, int | bool]:
    board, flags, per_tick, flash, ram = BOARDS[cpu]
    cc = ["arm-none-eabi-gcc", "-O2", "-mthumb", "-mfloat-abi=hard", *flags, f"-I{source.resolve().parent}"]
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: object) -> str:
            done = subprocess.run(
                list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=300, check=False
            )
            if done.returncode:
                raise RuntimeError(done.stderr)
            return done.stdout + done.stderr

        Path(folder, "main.c").write_text(driver(case))
        Path(folder, "link.ld").write_text(LINKER % (flash, ram))
        run(*cc, "-c", source.resolve(), "-o", "net.o")
        run(*cc, "main.c", "net.o", "-nostartfiles", "-Tlink.ld", "-Wl,-e,reset", "-lm", "-o", "main.elf")
        said = run(
            os.environ.get("QEMU", "qemu-system-arm"),
            "-M",
            board,
            "-nographic",
            "-semihosting",
            "-icount",
            "shift=0",
            "-kernel",
            "main.elf",
        )
        sections = [line.split() for line in run("arm-none-eabi-size", "-A", "net.o").splitlines()]
    numbers = [int(line) for line in said.splitlines() if line.isdigit()]
    if len(numbers) != 2:
        raise RuntimeError(f"the program faulted: {said}")
    code, constants = (sum(int(s[1]) for s in sections if s and s[0].startswith(p)) for p in (".text", ".rodata"))
    return {
        "instructions": round(numbers[0] * per_tick),
        "exact": bool(numbers[1]),
        "code_bytes": code,
        "constant_bytes": constants,
    }


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in BOARDS:
        sys.exit(__doc__)
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))))
