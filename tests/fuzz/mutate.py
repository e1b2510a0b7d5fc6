"""Damage source code as an editor's slips would: by tokens and lines, so that much of it still parses."""

import re

TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)
WORDS = rb"""
    ( ) { } [ ] < > <<< >>> ; , :: ... ## # * & = ? : -> . / % << - ~ ! " ' /* */ // \ R"( [&] [=] 0 1 -1 0x 1e9
    4294967296 int unsigned long auto void const template typename struct union enum class using typedef namespace
    operator sizeof decltype constexpr static_cast return if else for while do switch case default goto break
    continue try catch throw new delete this requires __global__ __device__ __shared__ __attribute__ __VA_ARGS__
    __VA_OPT__ defined dim3 blockIdx.x min
""".split()
WORDS += [b"\n#%s " % name for name in b"if ifdef ifndef elif else endif define undef include pragma".split()]
WORDS += [b"\n", b"\r", b"\0", b"\xff", "\N{DEGREE SIGN}".encode(), b"\n// kscan: assume("]


def mutate(source, random):
    pieces = source.splitlines(keepends=True) if random.random() < 0.2 else TOKEN.findall(source)
    pieces = pieces or [b""]
    at, other = random.randrange(len(pieces)), random.randrange(len(pieces))
    run = random.choice([1, 1, 1, 2, 5, 20])
    match random.randrange(6):
        case 0:
            del pieces[at : at + run]
        case 1:
            pieces[at:at] = pieces[other : other + run]
        case 2:
            pieces[at], pieces[other] = pieces[other], pieces[at]
        case 3:
            pieces[at] = random.choice(WORDS)
        case 4:
            pieces.insert(at, random.choice(WORDS) + b" ")
        case 5:  # another name or number, which keeps the syntax and so reaches the evaluation
            words = [number for number, piece in enumerate(pieces) if piece[:1].isalnum()] or [0]
            pieces[random.choice(words)] = pieces[random.choice(words)]
    return b"".join(pieces)
