"""Prints a decoder's text, a token at a time, and its speed at the machine's clock.

    gpnpu compile model.onnx --stream --context 256 --calibrate tokens.npy -o decoder.elf
    python generate.py decoder.elf tokenizer.json "Once upon a time" 20

It needs the package `tokenizers`. The prompt and the new tokens must fit the context together.
"""

import sys

import gpnpu
from tokenizers import Tokenizer


def main(program_path: str, tokenizer_path: str, prompt: str, count: str = "20") -> None:
    program = gpnpu.load(program_path)
    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokens = tokenizer.encode(prompt).ids
    stream = program.stream()
    for token in tokens[:-1]:
        stream.step(token)

    shown, warm_cycles = "", []
    for _ in range(int(count)):
        step = stream.step(tokens[-1])
        tokens.append(int(step["logits"].argmax()))
        if step.warm:
            warm_cycles.append(step.cycles)
        # A character may take several tokens, and is held back until it is whole.
        text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[len(shown) :], end="", flush=True)
        shown = text

    print()
    if warm_cycles:
        mean = sum(warm_cycles) / len(warm_cycles)
        print(f"{mean:,.0f} warm cycles a token: {program.clock_hz / mean:,.1f} tokens a second")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    main(*sys.argv[1:])
