"""Lets SGLang start on a CPU without its compiled CPU kernels, which its makers do not publish on PyPI.

SGLang imports these names at start-up. With its native PyTorch back ends and no speculation it calls none of them.
"""


def __getattr__(name):
    if not name.endswith("_cpu"):
        raise AttributeError(name)

    def missing(*arguments, **keywords):
        raise NotImplementedError(f"{name} needs SGLang's compiled CPU kernels")

    return missing
