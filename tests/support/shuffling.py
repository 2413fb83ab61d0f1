"""Interprets integer IR, running the passes of each parallel loop in a random order."""

from itertools import product

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import evaluate


class Shuffling:
    def __init__(self, program, rng):
        self.functions, self.rng = program.functions, rng
        self.values = {item.var: item.initial.value for item in program.globals}

    def call(self, function, arguments):
        self.values.update(zip(function.params, arguments, strict=True))
        return self.value(self.run(function.body).value)

    def value(self, node):
        match node:
            case ir.Const():
                return node.value
            case ir.Ref():
                return self.values[node.var]
            case ir.Cast():
                return self.value(node.value)
            case ir.Select():
                return self.value(node.then if self.value(node.test) else node.otherwise)
            case ir.Index():
                return int(self.value(node.base)[self.indices(node)])
        return evaluate(node.name, [self.value(arg) for arg in node.args])

    def indices(self, node):
        found = tuple(map(self.value, node.indices))
        assert min(found) >= 0
        return found

    def passes(self, loop):
        passes = list(product(*(range(self.value(extent)) for extent in loop.extents)))
        for indices in self.rng.sample(passes, len(passes)):
            self.values.update(zip(loop.indices, indices, strict=True))
            yield self.run(loop.body)

    def run(self, body):
        """The jump that ends `body`, if one does."""
        for node in body:
            match node:
                case ir.Let():
                    self.values[node.var] = self.value(node.value) if node.value else 0
                case ir.Assign(place=ir.Ref(var=var)):
                    self.values[var] = self.value(node.value)
                case ir.Assign(place=place):
                    self.value(place.base)[self.indices(place)] = self.value(node.value)
                case ir.If():
                    if jump := self.run(node.then if self.value(node.test) else node.otherwise):
                        return jump
                case ir.Loop():
                    while self.value(node.test) and not isinstance(self.run(node.body), ir.Break):
                        self.run(node.step)
                case ir.Pfor():
                    list(self.passes(node))
                case ir.Preduce():
                    total = self.value(node.initial)
                    for _ in self.passes(node):
                        pair = total, self.value(node.value)
                        total = self.call(self.functions[node.combine], pair)
                    self.values[node.var] = total
                case _:
                    assert isinstance(node, ir.Return | ir.Break | ir.Continue), node
                    return node
        return None
