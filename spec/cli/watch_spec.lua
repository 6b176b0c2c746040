local command = require "spec.support.command"
local fixture = require "spec.cli.fixture"
local uv = require "luv"

local RELOADED, REFUSED = "reloaded", "reload failed"

after_each(command.clean_up)

describe("--watch", function()
  local folder, process

  local function start(files)
    folder = fixture.job(nil, files)
    process = fixture.start(folder, { "--watch" })
    return process.ask()
  end

  local function helper(word)
    return ("return { word = %q }"):format(word)
  end

  local function start_with_helper()
    local task = fixture.task("helper.word"):gsub("^", 'local helper = require "lib.helper" ')
    assert.are.equal("old", start { ["task.lua"] = task, ["lib/helper.lua"] = helper "old" })
  end

  local function answer_after_reloads(count)
    process:wait_for_log(RELOADED, count)
    return process.ask()
  end

  it("reloads when only a helper module is edited", function()
    start_with_helper()
    command.write(folder .. "/lib/helper.lua", helper "new")
    assert.are.equal("new", answer_after_reloads(1))
  end)

  it("reloads when the job file is edited", function()
    assert.are.equal("old", start { ["task.lua"] = fixture.task 'config:get("app.word", "old")' })
    command.write(folder .. "/job.lua", fixture.descriptor 'config = { ["app.word"] = "new" }')
    assert.are.equal("new", answer_after_reloads(1))
  end)

  it("reloads twice for two saves by rename, and still sees a write to the new file", function()
    start()
    command.replace(folder .. "/task.lua", fixture.task '"first"')
    assert.are.equal("first", answer_after_reloads(1))
    command.replace(folder .. "/task.lua", fixture.task '"second"')
    assert.are.equal("second", answer_after_reloads(2))
    command.write(folder .. "/task.lua", fixture.task '"third"')
    assert.are.equal("third", answer_after_reloads(3))
    assert.are.equal(3, process:count_log(RELOADED))
  end)

  it("runs the old code until a truncated script is finished", function()
    start_with_helper()
    local file = assert(io.open(folder .. "/lib/helper.lua", "w"))
    assert(file:write "local word = 'new'\n" and file:flush()) -- Valid Lua, but not the whole module.
    command.sleep(120)
    assert.are.equal("old", process.ask())
    assert(file:write "return { word = word }" and file:close())

    assert.are.equal("new", answer_after_reloads(1))
    assert.are.equal(1, process:count_log(RELOADED))
  end)

  for _, name in ipairs { "task.lua", "lib/helper.lua", "job.lua" } do
    it("runs the old code while " .. name .. " is left empty", function()
      start_with_helper()
      local whole = command.read(folder .. "/" .. name)
      command.write(folder .. "/" .. name, "")
      process:wait_for_log(REFUSED)
      assert.are.equal("old", process.ask())

      command.write(folder .. "/" .. name, whole)
      assert.are.equal("old", answer_after_reloads(1))
    end)
  end

  it("does not reload when no contents changed", function()
    start_with_helper()
    command.write(folder .. "/lib/helper.lua", helper "old")
    command.replace(folder .. "/job.lua", command.read(folder .. "/job.lua"))
    command.write(folder .. "/unrelated.lua", "return {}")
    command.sleep(500)
    process.ask()
    assert.are.equal(0, process:count_log(RELOADED))
  end)

  it("reloads when a module that was missing appears, in a new folder", function()
    start()
    command.write(folder .. "/task.lua", fixture.task("Task.word", 'Task.word = require("deep.down.helper").word'))
    process:wait_for_log(REFUSED)
    command.write(folder .. "/deep/down/helper.lua", helper "new")
    assert.are.equal("new", answer_after_reloads(1))
  end)

  it("reloads when a module that is required only inside a call is edited", function()
    local task = fixture.task 'require("lazy").word'
    assert.are.equal("old", start { ["task.lua"] = task, ["lazy.lua"] = helper "old" })
    for count, word in ipairs { "new", "newer" } do
      command.replace(folder .. "/lazy.lua", helper(word))
      assert.are.equal(word, answer_after_reloads(count))
    end
  end)

  it("follows the swap of a ..data link, as Kubernetes makes it", function()
    folder = command.folder()
    local function publish(version)
      command.write(("%s/..%s/job.lua"):format(folder, version), fixture.descriptor())
      command.write(("%s/..%s/task.lua"):format(folder, version), fixture.task(("%q"):format(version)))
      assert(uv.fs_symlink(".." .. version, folder .. "/..data_tmp"))
      assert(os.rename(folder .. "/..data_tmp", folder .. "/..data"))
    end
    publish "v1"
    for _, name in ipairs { "job.lua", "task.lua" } do
      assert(uv.fs_symlink("..data/" .. name, folder .. "/" .. name))
    end
    process = fixture.start(folder, { "--watch" })
    assert.are.equal("v1", process.ask())

    publish "v2"
    command.remove(folder .. "/..v1")
    assert.are.equal("v2", answer_after_reloads(1))
    publish "v3"
    assert.are.equal("v3", answer_after_reloads(2))
  end)

  it("follows the swap of a link to the job's whole folder", function()
    local link = command.folder() .. "/current"
    assert(uv.fs_symlink(fixture.job(), link))
    process = command.spawn({ "run", link, "--input", "events=-", "--watch" }, { stdin = true })
    process:write "1\n"
    process:wait_for_records(1)

    assert(uv.fs_symlink(fixture.job(nil, { ["task.lua"] = fixture.task '"new"' }), link .. ".next"))
    assert(os.rename(link .. ".next", link))
    process:wait_for_log(RELOADED)
    process:write "2\n"
    assert.are.equal("new", process:wait_for_records(2)[2].value)
  end)

  it("reloads during a backlog that never ends", function()
    folder = fixture.job(nil, { ["task.lua"] = fixture.task 'envelope.offset == 0 and print "busy" or 1' })
    local script = 'exec "$0" run . --watch --input events=- --output out=/dev/null < <(yes 1)'
    process = command.spawn({ "-c", script, command.neap }, { program = "bash", cwd = folder })
    process:wait_for_log "busy"
    command.replace(folder .. "/task.lua", fixture.task "2")
    process:wait_for_log(RELOADED)
    fixture.expect(process:stop(), 0)
  end)

  it("holds a task at a message that raises, and goes on from it once the script is fixed", function()
    local buggy = fixture.task 'value == 2 and error "boom" or value'
    folder = fixture.job(nil, { ["task.lua"] = buggy, events = "1\n2\n3\n" })
    local flags = { "--input", "events=events", "--output-format", "values", "--watch" }
    process = command.spawn({ "run", ".", flags }, { cwd = folder })
    process:wait_for_log "boom"

    command.replace(folder .. "/task.lua", fixture.task "value * 10")
    assert.are.equal("1\n20\n30\n", fixture.expect(process:wait(), 0, "--until never").stdout)
  end)
end)
