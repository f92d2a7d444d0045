"""Which stored size, parameters and variant a call of a Kernel gets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lwstune.kernel.compiled import Compiled
from lwstune.opencl.live_space import Declared, LiveSpace, written_arguments
from lwstune.opencl.site_sizes import UNSEEN, SiteSizes
from lwstune.runtime.hit import Hit
from lwstune.runtime.tunings import Tunings
from lwstune.workload.config import Config

if TYPE_CHECKING:
    from lwstune.opencl.site_variants import LiveVariant, SiteVariants

_REMEMBERED_SPACES = 1024

Choice = tuple[Hit, list[Any] | None]  # and, if the launch has a space, its arguments with their expressions worked out


class Chooser:
    def __init__(self, compiled: Compiled, declared: Declared, tunings: Tunings, specialize: bool) -> None:
        self._compiled, self._declared = compiled, declared
        self._always_in_space = not declared.is_plain
        self.sizes = SiteSizes(compiled.site, tunings)
        self._spaces: dict[object, tuple[LiveSpace, SiteSizes]] = {}
        self._variants: SiteVariants | None = None
        if specialize:
            from lwstune.opencl import site_variants  # only a Kernel with variants pays for its imports

            self._variants = site_variants.SiteVariants(compiled.site, compiled.programs.context, tunings)

    def choose(self, queue: Any, extents: Any, values: list[Any], offset: Any) -> Choice:
        compiled = self._compiled
        try:
            return self.sizes.recall(queue, extents, values, offset), None
        except UNSEEN:
            if not self.has_space(extents, values):
                return self.sizes.resolve(compiled.kernel(), queue, extents, values, offset), None
        live, sizes = self.space(extents, values)
        values = compiled.with_locals(values)
        launch = queue, live.default_extents, live.values_for(live.default, values), offset
        try:
            hit = sizes.recall(*launch)
        except UNSEEN:
            hit = sizes.resolve(compiled.kernel_with(live.default.parameters), *launch)
        hit = live.usable(hit, lambda: compiled.kernel_with(live.default.parameters), queue.device)
        return hit, live.values_for(Config(hit.local_size, hit.setting), values)

    def variant(self, choice: Choice, queue: Any, extents: Any, values: list[Any], offset: Any) -> "LiveVariant | str":
        """The variant of the launch that got this choice, or why it has none."""
        hit, in_space = choice
        if self._variants is None:
            return "the Kernel was made without specialize=True"
        if in_space is not None:
            return "it has parameters, restrictions or size expressions"
        return self._variants.find(hit, extents, values, offset)

    def has_space(self, extents: Sequence[Any], values: Sequence[Any]) -> bool:
        return self._always_in_space or any(isinstance(e, str) for e in extents) or bool(written_arguments(values))

    def space(self, extents: tuple[Any, ...], values: Sequence[Any]) -> tuple[LiveSpace, SiteSizes]:
        key = extents, written_arguments(values)
        if (found := self._spaces.get(key)) is None:
            live = self._declared.at(self._compiled.site, *key)
            if len(self._spaces) >= _REMEMBERED_SPACES:
                self._spaces.clear()
            sizes = SiteSizes(live.site, self.sizes.tunings, live.default.parameters)
            found = self._spaces[key] = live, sizes
        return found
