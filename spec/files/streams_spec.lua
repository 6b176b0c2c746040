local command = require "spec.support.command"
local fixture = require "spec.files.fixture"

local expect, read, run = fixture.expect, fixture.read, fixture.run

after_each(command.clean_up)

describe("the files of a run", function()
  local PLACE = [[
    collector:send("out", nil, envelope.partition .. ":" .. envelope.value, { partition = envelope.partition })]]
  local function two_files(body, options)
    options = options or {}
    options.files = { a = "1\n2\n", b = "3\n", rows = '{"key":"1","value":"one"}\n{"key":"3","value":"three"}\n' }
    return fixture.job(body, options)
  end
  local BOTH = "--input events=a --input events=b --output-format values "

  it("add a partition each time an input is repeated", function()
    assert.are.equal('"0:1"\n"0:2"\n"1:3"\n', expect(run(two_files(PLACE), BOTH), 0))
  end)

  it("add a partition each time an output is repeated", function()
    local folder = two_files(PLACE)
    assert.are.equal("", expect(run(folder, BOTH .. "--output out=x --output out=y"), 0))
    assert.are.same({ '"0:1"\n"0:2"\n', '"1:3"\n' }, { command.read(folder .. "/x"), command.read(folder .. "/y") })
  end)

  it("have no partition past the task count", function()
    expect(run(two_files 'collector:send("out", nil, 1, { partition = 2 })', BOTH), 1, "partition 2")
  end)

  it("may be shared by outputs, and start empty", function()
    local body = 'collector:send("x", nil, 1) collector:send("y", nil, 2)'
    local folder = two_files(body, { fields = "outputs = { x = {}, y = {} }" })
    command.write(folder .. "/both", "from before\n")
    expect(run(folder, "--input events=a --output x=both --output y=./both --output-format values"), 0)
    assert.are.equal("1\n2\n1\n2\n", command.read(folder .. "/both"))
  end)

  it("need not name every input", function()
    local folder = two_files(fixture.ECHO, { fields = "inputs = { events = {}, more = {} }" })
    assert.are.equal("3\n", expect(run(folder, "--input more=b --output-format values"), 0))
  end)

  describe("of a table", function()
    local LOOK_UP = 'collector:send("out", nil, self.context.task:table("names"):get(envelope.raw_value) or "none")'
    local function job() return two_files(LOOK_UP, { fields = 'tables = { names = { topic = "names" } }' }) end

    it("may be one, which every task reads whole", function()
      assert.are.equal('"one"\n"none"\n"three"\n', expect(run(job(), BOTH .. "--input names=rows"), 0))
    end)

    it("may be one for each partition, or none", function()
      local result = run(job(), BOTH .. "--input names=/dev/null --input names=rows")
      assert.are.equal('"none"\n"none"\n"three"\n', expect(result, 0))
      assert.are.equal(('"none"\n'):rep(3), expect(run(job(), BOTH), 0))
    end)

    it("may not be any other number", function()
      expect(run(job(), BOTH .. ("--input names=rows "):rep(3)), 2, "table 'names' is given 3 files")
    end)

    it("may be a slow pipe, which is read to its end first", function()
      local result = command.shell([[
        "$NEAP" run . --input events=b --output-format values --input names=<(head -1 rows; sleep 0.3; tail -1 rows)
      ]], { cwd = job() })
      assert.are.equal('"three"\n', expect(result, 0))
    end)

    it("hold records, and say so", function()
      expect(run(job(), BOTH .. "--input names=a"), 1, "a:1: ", "a table's file")
    end)
  end)

  for name, case in pairs {
    ["a misspelt input"] = { "--input evnts=a", "did you mean 'events'" },
    ["a misspelt output"] = { "--input events=a --output otu=x", "did you mean 'out'" },
    ["a missing file"] = { "--input events=nowhere", "nowhere", "No such file" },
    ["a folder"] = { "--input events=.", "is a folder" },
    ["an output in a missing folder"] = { "--input events=a --output out=nowhere/x", "nowhere/x" },
    ["an output that is an input"] = { "--input events=b --input events=a --output out=./a", "also the input" },
  } do
    it("are wrong usage with " .. name .. ", and none is changed", function()
      local folder = two_files(fixture.ECHO)
      command.write(folder .. "/kept", "kept\n")
      expect(run(folder, "--output out=kept " .. case[1]), 2, table.unpack(case, 2))
      assert.are.same({ "kept\n", "1\n2\n" }, { command.read(folder .. "/kept"), command.read(folder .. "/a") })
    end)
  end

  it("are wrong usage when standard output is appended to an input, or a pipe is given twice", function()
    local folder = two_files(fixture.ECHO)
    expect(command.shell('"$NEAP" run . --input events=a >> a', { cwd = folder }), 2, "also the input")
    expect(run(folder, "--input events=- --input events=-", { stdin = true }), 2, "only once")
  end)

  it("fail the job when the disk is full", function()
    expect(read(fixture.job(fixture.ECHO), "1\n", "--output out=/dev/full"), 1, "/dev/full", "No space left")
  end)

  it("end the job quietly when standard output is closed", function()
    local result = command.shell([[
      yes 1 | { "$NEAP" run . --input events=- --output-format values --set log.level=warn; echo "<$?>" >&2; } | head -2
    ]], { cwd = fixture.job(fixture.ECHO) })
    assert.are.same({ "1\n1\n", "<0>\n" }, { result.stdout, (result.stderr:gsub("yes: [^\n]*\n", "")) })
  end)
end)

describe("a position in a file", function()
  local function starting_at(offset)
    return fixture.job(fixture.OFFSETS, { more = ([[
      function Task:init(context) context.task:set_starting_offset(context.task.model.stream_partitions[1], %q) end
    ]]):format(offset) })
  end

  it("counts records, not blank lines", function()
    assert.are.equal('"2:7"\n', expect(read(starting_at(2), "5\n\n\n6\n7\n", "--output-format values"), 0))
  end)

  it("may be past the end, or upcoming", function()
    assert.are.equal("", expect(read(starting_at(9), "5\n6\n"), 0))
    assert.are.equal("", expect(read(starting_at "upcoming", "5\n6\n"), 0))
  end)

  it("is caught up at the last record alone", function()
    local folder = fixture.job 'if coordinator:is_caught_up() then collector:send("out", nil, envelope.offset) end'
    -- The first read ends exactly at the end of a line.
    local text = ("1234567\n"):rep(8193) .. ("\n"):rep(70000)
    assert.are.equal("8192\n", expect(read(folder, text, "--output-format values"), 0))
  end)
end)

describe("an input that is still being written", function()
  local function values(process, count)
    local found = {}
    for i, record in ipairs(process:wait_for_records(count)) do found[i] = record.value end
    return found
  end

  local function follow(text)
    local folder = fixture.job(fixture.ECHO, { files = { log = text } })
    local process = fixture.spawn(folder, "--input events=log --until never")
    process:wait_for_records(1)
    return process, folder .. "/log"
  end

  it("is followed, and a line waits for its newline", function()
    local process, path = follow "1\n2"
    command.append(path, "3\n4")
    assert.are.same({ 1, 23 }, values(process, 2))
    assert.are.equal(2, #command.lines(expect(process:stop(), 0)))
  end)

  it("is followed through a save that only adds lines", function()
    local process, path = follow "1\n"
    command.replace(path, "1\n2\n")
    process:wait_for_records(2)
    command.append(path, "3\n")
    assert.are.same({ 1, 2, 3 }, values(process, 3))
  end)

  it("fails the job if it is cut short or replaced", function()
    local process, path = follow "1\n"
    command.write(path, "")
    expect(process:wait(), 1, "log shrank")
    process, path = follow "1\n"
    command.replace(path, "7\n8\n")
    assert.are.equal(1, #command.lines(expect(process:wait(), 1, "log was replaced")))
  end)

  it("is slept on", function()
    local process = follow "1\n"
    local function wake_ups()
      return tonumber(command.read("/proc/" .. process.pid .. "/status"):match "\nvoluntary_ctxt_switches:%s*(%d+)")
    end
    process:wait_until(function()
      local before = wake_ups()
      command.sleep(200)
      return wake_ups() == before and command.read("/proc/" .. process.pid .. "/stat"):match "%) (%u)" == "S"
    end, "it to sleep for 200 ms")
  end)

  it("may be a silent pipe, while timers run and output leaves at once", function()
    local folder = fixture.job(fixture.ECHO, { more = [[
      function Task:window(collector)
        if not self.sent then collector:send("out", nil, "tick") end
        self.sent = true
      end]] })
    local process = fixture.spawn(folder, "--input events=- --set task.window.ms=10", { stdin = true })
    process:wait_for_records(1)
    process:write "1\n2"
    assert.are.same({ "tick", 1 }, values(process, 2))
    process:close_stdin()
    assert.are.equal(3, #command.lines(expect(process:wait(), 0)))
  end)

  it("may be a named pipe, whose writers come and go", function()
    local folder = fixture.job(fixture.ECHO)
    expect(command.shell("mkfifo pipe", { cwd = folder }), 0)
    local process = fixture.spawn(folder, "--input events=pipe --until never")
    for count = 1, 2 do
      command.append(folder .. "/pipe", count .. "\n")
      assert.are.equal(count, values(process, count)[count])
    end
    expect(process:stop(), 0)
  end)
end)

describe("the Wikipedia edits", function()
  local edits = command.read "../shared/data/wikipedia-edits.jsonl"
  local check = edits and it or pending

  check("are filtered to 930, whose bytes sum to 116751", function()
    local folder = fixture.job("if envelope.value.bytes then " .. fixture.FORWARD .. " end")
    local records, sum = command.records(expect(read(folder, edits), 0)), 0
    for _, record in ipairs(records) do sum = sum + record.value.bytes end
    assert.are.same({ 930, 116751 }, { #records, sum })
  end)

  check("give the known bytes per editor: in two runs, and again after the state folder is deleted", function()
    local folder = fixture.job([[
      local edit, totals = envelope.value, self.context.task:store "totals"
      if not edit.bytes then return end
      local total = totals:get(edit.editor) or { bytes = 0, edits = 0 }
      total = { bytes = total.bytes + edit.bytes, edits = total.edits + 1 }
      totals:put(edit.editor, total)
      collector:send("out", edit.editor, total)]], { fields = fixture.STORES })
    local function totals_after(text)
      expect(read(folder, text, "--state-dir state --output out=out"), 0)
      local latest, editors, bytes = {}, 0, 0
      for _, record in ipairs(command.records(command.read(folder .. "/out"))) do latest[record.key] = record.value end
      for _, total in pairs(latest) do editors, bytes = editors + 1, bytes + total.bytes end
      return { editors, bytes, latest["editor-8"].edits }
    end
    totals_after(fixture.lines { table.unpack(command.lines(edits), 1, 400) })
    assert.are.same({ 348, 116751, 150 }, totals_after(edits))
    command.remove(folder .. "/state")
    assert.are.same({ 348, 116751, 150 }, totals_after(edits))
  end)
end)
