-- Plants imports in a copy of the sources, and builds one layer of it.
local command = require "spec.support.command"

describe("the build", function()
  local folder

  lazy_setup(function()
    folder = command.folder()
    local result = command.shell('cp -r CMakeLists.txt core include lua spec docs README.md "$COPY" && ' ..
      'cmake -S "$COPY" -B "$COPY/build" -DCMAKE_BUILD_TYPE=Debug', { env = { COPY = folder }, timeout_ms = 120000 })
    assert.are.equal(0, result.status, result.stderr)
  end)

  lazy_teardown(command.clean_up)

  local function build_with(import)
    command.write(folder .. "/core/environment/planted.c", ("#include %s\n"):format(import))
    return command.shell("cmake --build build --target neap_environment", { cwd = folder, timeout_ms = 120000 })
  end

  it("takes an import from a lower layer", function()
    local result = build_with '"neap/job.h"'
    assert.are.equal(0, result.status, result.stderr)
  end)

  for _, import in ipairs { '"turn.h"', '"neap/container.h"', "<neap/task.h>", '"../task/flush.h"', "<lua.h>" } do
    it("refuses " .. import .. " from a higher one", function()
      local result = build_with(import)
      assert.are_not.equal(0, result.status)
      assert.matches("planted%.c.*" .. import:match "[%w_]+%.h", result.stderr)
    end)
  end
end)
