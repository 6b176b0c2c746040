local command = require "spec.support.command"
local expect = require("spec.cli.fixture").expect
local json = require("neap").json

after_each(command.clean_up)

describe("neap new", function()
  it("writes a job on which the commands that it suggests work", function()
    local parent = command.folder()
    local advice = expect(command.run({ "new", "jobs/my shop" }, { cwd = parent }), 0).stderr
    local script = { 'set -e; neap() { "$NEAP" "$@"; }' }
    for line in advice:gmatch "\n  ([^\n]+)" do script[#script + 1] = line end

    local output = expect(command.shell(table.concat(script, "\n"), { cwd = parent }), 0).stdout
    assert.matches("2 successes / 0 failures", output)
    assert.matches('"total":11', output)
    assert.are.equal("my-shop", json.decode(command.run { "describe", parent .. "/jobs/my shop" }.stdout).name)
  end)

  it("writes a spec that passes from another folder, and fails when the task is wrong", function()
    local folder = command.folder()
    expect(command.run { "new", folder }, 0)
    expect(command.run { "test", folder }, 0)

    command.write(folder .. "/prices.lua", (command.read(folder .. "/prices.lua"):gsub("cake = 5", "cake = 6")))
    assert.matches("job_spec.lua:%d+", expect(command.run { "test", folder }, 1).stdout)
  end)

  it("writes editor settings that find all the stubs", function()
    local folder = command.folder()
    expect(command.run { "new", folder }, 0)
    local library = json.decode(command.read(folder .. "/.luarc.json"))["workspace.library"][1]
    expect(command.run({ "-r", "lua/neap/meta", folder .. "/" .. library }, { program = "diff" }), 0)
  end)

  it("leaves alone a folder that is not empty", function()
    local folder = command.folder { ["job.lua"] = "mine" }
    expect(command.run { "new", folder }, 2, "is not empty")
    expect(command.run { "new", folder .. "/job.lua" }, 2, "name a new folder")
    assert.are.equal("mine", command.read(folder .. "/job.lua"))
  end)
end)

describe("neap test", function()
  local SPECS = 'it("good", function() assert(require "neap.testing") end) it("bad", function() assert(false) end)'

  it("finds the specs beside a job, and passes its arguments to busted", function()
    local folder = command.folder { ["job_spec.lua"] = SPECS }
    assert.matches("1 success / 1 failure", expect(command.run({ "test" }, { cwd = folder }), 1).stdout)
    local filtered = command.run({ "test", "--filter", "good" }, { cwd = folder })
    assert.matches("1 success / 0 failures", expect(filtered, 0).stdout)
  end)

  it("fails when there are no specs", function()
    expect(command.run({ "test" }, { cwd = command.folder() }), 1)
  end)

  it("says how to install busted when it is missing", function()
    expect(command.run({ "test" }, { env = { LUA_PATH_5_4 = "./?.lua" } }), 2, "apt install lua-busted")
  end)
end)
