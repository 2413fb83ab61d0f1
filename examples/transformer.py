"""A transformer block made of the kernels in tiles.py, trained in bfloat16 under torch.compile.

It learns to repeat the token that it saw three places before, which only attention can do.

python examples/transformer.py [--steps N] [--length N] [--backend NAME]
"""

import argparse

import tiles
import torch
from torch import nn

import clcuda.api as cu

TOKENS, WIDTH, HEADS, BATCH, DELAY = 16, 32, 2, 16, 3


def operator(kernel, output=lambda x, *_: x, **options):
    """Each of these kernels writes all of `out`."""
    return cu.torch_function(kernel, outputs={"out": output}, zero_outputs=False, **options).apply


def product_of(x, weight, bias):
    return (x.shape[0], weight.shape[1]), x.dtype


linear_relu = operator(tiles.linear, product_of, cast_inputs="autocast")
attention = operator(tiles.attention, cast_inputs="autocast")
layer_norm = operator(tiles.layer_norm)
softmax = operator(tiles.softmax, cast_inputs=torch.float32)


class Block(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, WIDTH)
        self.places = nn.Parameter(torch.randn(length, WIDTH))
        self.gains = nn.Parameter(torch.ones(2, WIDTH))
        self.shifts = nn.Parameter(torch.zeros(2, WIDTH))
        self.split, self.join = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.guess = nn.Linear(WIDTH, TOKENS)

    def forward(self, text):
        """The chance of each token at each place."""
        x = (self.tokens(text) + self.places).flatten(0, 1)
        parts = self.split(layer_norm(x, self.gains[0], self.shifts[0]))
        q, k, v = parts.view(*text.shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        x = x + self.join(attention(q, k, v).transpose(1, 2).reshape(-1, WIDTH))
        normal = layer_norm(x, self.gains[1], self.shifts[1])
        x = x + self.narrow(linear_relu(normal, self.widen.weight.T, self.widen.bias))
        return softmax(self.guess(x)).view(*text.shape, TOKENS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--length", type=int, default=24, help="tokens in each sequence")
    parser.add_argument("--backend", default="inductor", help="that of torch.compile")
    options = parser.parse_args()
    where = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    block = Block(options.length).to(where)
    model = torch.compile(block, fullgraph=True, backend=options.backend)
    optimiser = torch.optim.Adam(block.parameters(), lr=0.01)
    for step in range(options.steps):
        text = torch.randint(TOKENS, (BATCH, options.length), device=where)
        with torch.autocast(where, torch.bfloat16):
            chances = model(text)[:, DELAY:]
        loss = -chances.gather(2, text[:, :-DELAY, None]).log().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 25 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    share = (chances.argmax(2) == text[:, :-DELAY]).float().mean().item()
    print(f"it repeats {share:.0%} of the tokens of text that it has not seen")
    assert share > 0.9


if __name__ == "__main__":
    main()
