local command = require "spec.support.command"

local FILES = {
  ["jobs/echo/job.lua"] = [[return require("neap").application {
    name = "echo", task = "echo", inputs = { input = {} }, outputs = { output = {} } }]],
  ["jobs/echo/echo.lua"] = [[return { process = function(self, envelope, collector)
    print("the script saw " .. envelope.key)
    collector:send("output", envelope.key, envelope.value + 1)
  end }]],
  ["jobs/echo/echo_spec.lua"] = [[local testing = require "neap.testing"
    for _, path in ipairs { "job.lua", ".", "jobs/echo", "jobs/echo/job.lua" } do
      it("finds " .. path, function()
        local job = testing.start(path, { config = { ["task.on.error"] = "skip" } })
        job:send("input", "one", 1)
        job:send("input", "a table", {})
        assert.are.equal(2, job:output("output")[1].value)
        assert.is_true(job:reload { echo = "return { process = function() end }" })
        job:send("input", "two", 2)
        assert.are.same({}, job:output "output")
      end)
    end]],
  ["jobs/echo/failing.lua"] = [[it("fails", function()
    require("neap.testing").start("job.lua"):send("input", "a table", {})
  end)]],
}

local function run(runner, spec)
  local folder = command.folder(FILES)
  local shell = assert(io.popen(("cd '%s' && %s %s 2>&1"):format(folder, runner, spec)))
  local output = shell:read "a"
  return shell:close() == true, output
end

local function behaves(runner)
  it("finds a job from the working directory or beside the spec, and shows only what scripts print", function()
    local passed, output = run(runner(), "jobs/echo/echo_spec.lua")
    assert.is_true(passed, output)
    assert.matches("4 successes", output)
    assert.matches("the script saw one", output)
    assert.does_not.match("arithmetic", output)
  end)

  it("reports the script's own file and line", function()
    local passed, output = run(runner(), "jobs/echo/failing.lua")
    assert.is_false(passed)
    assert.matches("echo%.lua:3: attempt to perform arithmetic", output)
  end)
end

after_each(command.clean_up)

describe("a spec under neap test", function()
  behaves(function() return ("'%s' test"):format(command.neap) end)
end)

describe("a spec under plain busted", function()
  behaves(function()
    local lib = command.neap:match "^(.*)/" .. "/lib"
    -- A module that was built with AddressSanitizer needs that runtime to be loaded first.
    local libraries <close> = assert(io.popen(("ldd '%s/neap/core.so'"):format(lib)))
    local sanitizer = libraries:read("a"):match "=> (%S*libasan%S*)" or ""
    return ("LD_PRELOAD='%s' LUA_PATH='%s/?.lua;%s/?/init.lua;;' LUA_CPATH='%s/?.so;;' lua5.4 \"$(command -v busted)\"")
      :format(sanitizer, lib, lib, lib)
  end)
end)
