"""A tiny project whose manual has a fault of each kind, and what the check must say of it."""

FILES = {
    "include/sagebrush/sagebrush.hpp": '#include "sagebrush/core/walk.hpp"\n',
    "include/sagebrush/core/walk.hpp": """#pragma once
namespace sagebrush {
namespace detail {
struct Hidden;
}
struct WalkOptions {
  int steps = 3;
  bool lazy = false;
  int* counter = nullptr;
};
inline void walk(const WalkOptions&) {}
enum class Unlisted : char { brace = '{' };
inline constexpr int after_brace = 1;
}  // namespace sagebrush
""",
    "include/sagebrush/io/save.hpp": "namespace sagebrush {\nvoid save();\n}\n",
    "tests/docs/given.hpp": """#include <sagebrush/sagebrush.hpp>
namespace given { namespace sb = sagebrush; }
""",
    "docs/api.md": """# API
| `walk`, `WalkOptions` | `core/walk.hpp` | `steps = 4`, `restart()` |
| `Hidden` | `core/walk.hpp` | Private |
| `save` | `io/save.hpp` | Saves |
| `load` | `io/load.hpp` | Loads |
| `walk` | `core/walk.hpp` | Walks |
""",
    "docs/saving.md": "```cpp\n#include <sagebrush/io/save.hpp>\n```\n",
    "docs/README.md": "| [API](api.md) | All but [saving](saving.md) |\n",
    "docs/walking.md": "<!-- examples/walk.cpp -->\n```cpp\nsb::walk({.steps = 1});\n```\n",
    "examples/walk.cpp": "sb::walk({.steps = 2});\n",
    "README.md": """`sb::run` is in [a page](docs/run.md), under [a heading](docs/api.md#run).
```cpp
sb::save();
sb::walk({.length = 2});
```
```cpp
int main() { sb::walk({}); }
```
""",
}

FAULTS = [
    "add Unlisted of core/walk.hpp",
    "add after_brace of core/walk.hpp",
    "api.md:2: `steps = 4` is not the default",
    "api.md:2: core/walk.hpp has no `restart`",
    "api.md:2: WalkOptions lacks `lazy`",
    "api.md:2: WalkOptions lacks `counter`",
    "api.md:6: walk is also listed at docs/api.md:2",
    "api.md:3: core/walk.hpp has no public Hidden",
    "api.md:4: † is for",
    "api.md:5: there is no io/load.hpp",
    "docs/README.md: add a row for docs/saving.md",
    "docs/README.md: add a row for examples/walk.cpp",
    "walking.md:1: examples/walk.cpp does not have this code",
    "README.md:1: there is no sb::run",
    "README.md:1: the link to docs/run.md",
    "README.md:1: the link to docs/api.md#run",
    "README.md:3: save needs #include <sagebrush/io/save.hpp>",
    "README.md:4:",  # The compiler's errors follow. A whole program is given no `sb`.
    "README.md:7:",
]
