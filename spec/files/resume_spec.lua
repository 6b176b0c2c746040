local command = require "spec.support.command"
local fixture = require "spec.files.fixture"

local expect = fixture.expect

after_each(command.clean_up)

describe("a run with a state folder", function()
  local KEEP = "--state-dir state --output-format values "
  local folder, checkpoint

  local function resume(text, name) return fixture.read(folder, text, KEEP .. "--output out=" .. (name or "out")) end
  local function output(name) return command.read(folder .. "/" .. (name or "out")) end
  local function pipe(text)
    command.write(folder .. "/piped", text)
    return command.shell('cat piped | "$NEAP" run . --input events=- --output out=out ' .. KEEP, { cwd = folder })
  end

  before_each(function()
    folder = fixture.job("local _ = envelope.value " .. fixture.COUNT, { fields = fixture.STORES })
    checkpoint = folder .. "/state/files/sample-1/0/checkpoint"
    expect(resume "7\n7\n", 0)
  end)

  it("goes on with its state and its output, and does nothing twice", function()
    expect(resume "7\n7\n", 0)
    assert.are.equal("1\n2\n", output())
    expect(resume "7\n7\n8\n7\n", 0)
    assert.are.equal("1\n2\n1\n3\n", output())
  end)

  it("cuts off a line that a crash tore", function()
    command.append(folder .. "/out", '3\n{"torn')
    expect(resume "7\n7\n7\n", 0)
    assert.are.equal("1\n2\n3\n", output())
  end)

  it("does not read again what lies before its checkpoint, but still counts its lines", function()
    local padding = ("8\n"):rep(20000)
    expect(resume("7\n7\n" .. padding .. "1\n2\n3\n" .. padding), 0)
    -- Read again, this file would have two records fewer before the checkpoint.
    local result = fixture.read(folder, "7\n7\n" .. padding .. "11111\n" .. padding .. '{"value":7}\nbad\n',
      KEEP .. "--output out=out --input-format records")
    expect(result, 1, "in.jsonl:40007: ")
    assert.are.equal("40000\n3\n", output():sub(-8))
  end)

  it("goes on from the line that failed it, once that is mended", function()
    expect(resume "7\n7\n7\n{\n7\n", 1, "offset 3")
    expect(resume "7\n7\n7\n8\n7\n", 0)
    assert.are.equal("1\n2\n3\n1\n4\n", output())
  end)

  it("accepts a newline after a last line that had none, but not more of that line", function()
    expect(resume "7\n7\n8", 0)
    expect(resume "7\n7\n80\n", 1, "had no newline")
    expect(resume "7\n7\n8\r\n8\n", 0)
    assert.are.equal("1\n2\n1\n2\n", output())
  end)

  it("refuses an input that shrank or was replaced, and leaves the output alone", function()
    command.append(folder .. "/out", "more")
    expect(resume "7\n", 1, "in.jsonl has shrunk", "--state-dir")
    expect(resume "7\n8\n9\n", 1, "in.jsonl was replaced")
    assert.are.equal("1\n2\nmore", output())
  end)

  it("passes over what it has read of a pipe, if that starts the same", function()
    expect(pipe "7\n7\n7\n", 0, "passing over the first 2")
    expect(pipe "8\n7\n7\n7\n", 1, "standard input does not start as it did")
    expect(pipe "7\n", 1, "standard input is shorter")
    expect(resume "7\n7\n7\n7\n", 0)
    assert.are.equal("1\n2\n3\n4\n", output())
  end)

  it("refuses an output that was removed or replaced", function()
    command.remove(folder .. "/out")
    expect(resume "7\n7\n7\n", 1, "out was removed")
    command.write(folder .. "/out", "someone else's\n")
    expect(resume "7\n7\n7\n", 1, "out was replaced")
    assert.are.equal("someone else's\n", output())
  end)

  it("follows an output that was moved, and starts one that is new", function()
    assert(os.rename(folder .. "/out", folder .. "/moved"))
    expect(resume("7\n7\n7\n", "moved"), 0)
    expect(resume("7\n7\n7\n7\n", "new"), 0)
    assert.are.same({ "1\n2\n3\n", "4\n" }, { output "moved", output "new" })
  end)

  it("writes no checkpoint past output that it could not write", function()
    expect(resume("7\n7\n7\n", "/dev/full"), 1, "No space left")
    expect(resume "7\n7\n7\n", 0)
    assert.are.equal("1\n2\n3\n", output())
  end)

  it("stops when it cannot write its checkpoint, and loses nothing", function()
    local process = fixture.spawn(folder, KEEP .. "--input events=in.jsonl --output out=out --until never")
    command.append(folder .. "/in.jsonl", "7\n")
    process:wait_until(function() return output() == "1\n2\n3\n" end)
    command.make_folder(checkpoint .. ".new")
    command.append(folder .. "/in.jsonl", "7\n")
    process:wait_until(function() return output() == "1\n2\n3\n4\n" end)
    expect(process:stop(), 1, "cannot write the checkpoint")
    command.remove(checkpoint .. ".new")
    expect(resume "7\n7\n7\n7\n", 0)
    assert.are.equal("1\n2\n3\n4\n", output())
  end)

  it("replays the last changes if it crashed before saving its local copy", function()
    expect(command.shell("cp -a state before", { cwd = folder }), 0)
    expect(resume "7\n7\n7\n", 0)
    local latest = command.read(checkpoint)
    expect(command.shell("cp -a before/. state", { cwd = folder }), 0)
    command.write(checkpoint, latest)
    expect(resume "7\n7\n7\n7\n", 0)
    assert.are.equal("1\n2\n3\n4\n", output())
  end)

  it("refuses to go on without its local copy", function()
    expect(resume "7\n7\n8\n", 0)
    expect(command.shell("rm state/files/*/0/task-*", { cwd = folder }), 0)
    expect(resume "7\n7\n8\n7\n", 1, "local copy")
    assert.are.equal("1\n2\n1\n", output())
  end)

  it("refuses a checkpoint that is damaged, or newer", function()
    local saved = command.read(checkpoint)
    local flipped = saved:sub(1, 29) .. string.char(saved:byte(30) ~ 1) .. saved:sub(31)
    for _, damaged in ipairs { "", saved:sub(1, -2), flipped } do
      command.write(checkpoint, damaged)
      expect(resume "7\n7\n7\n", 1, "checkpoint", "damaged")
    end
    command.write(checkpoint, saved:sub(1, 15) .. "\3" .. saved:sub(17))
    expect(resume "7\n7\n7\n", 1, "a newer Neap", "format 3")
    assert.are.equal("1\n2\n", output())
  end)
end)

describe("a sink that holds records back", function()
  local HOLD_BACK = [[
    function Task:pre_commit(offsets)
      offsets[1].offset = math.max(offsets[1].offset - 1500, 0)
      return offsets
    end]]

  it("gets them again in the next run", function()
    local numbers = {}
    for i = 1, 5000 do numbers[i] = i end
    local folder = fixture.job(fixture.OFFSETS, { more = HOLD_BACK })
    expect(fixture.read(folder, fixture.lines(numbers), "--state-dir state"), 0)
    local again = command.records(expect(fixture.read(folder, fixture.lines(numbers), "--state-dir state"), 0))
    assert.are.same({ 1500, "3500:3501" }, { #again, again[1].value })
  end)

  it("gets them again after a reload from a file, but cannot from a pipe", function()
    local folder = fixture.job(fixture.OFFSETS, { more = HOLD_BACK, files = { log = "5\n" } })
    local process = fixture.spawn(folder, "--input events=log --until never")
    process:wait_for_records(1)
    process:signal "HUP"
    assert.are.equal("0:5", process:wait_for_records(2)[2].value)

    process = fixture.spawn(folder, "--input events=-", { stdin = true })
    process:write "5\n"
    process:wait_for_records(1)
    process:signal "HUP"
    expect(process:wait(), 1, "cannot go back to record 0 of standard input")
  end)
end)
