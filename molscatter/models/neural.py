from molscatter.models.kernel import Kernel


class Neural(Kernel):
    pass
