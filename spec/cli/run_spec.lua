local command = require "spec.support.command"
local fixture = require "spec.cli.fixture"
local socket = require "socket"

local expect = fixture.expect

after_each(command.clean_up)

describe("a run", function()
  it("counts the example's sample", function()
    local folder = "scripts/page-counts"
    local result = expect(command.run { "run", folder, "--input", "views=" .. folder .. "/views.jsonl" }, 0)
    local totals = {}
    for _, record in ipairs(command.records(result.stdout)) do totals[record.key] = record.value.total end
    assert.are.same({ home = 3, docs = 2, pricing = 1 }, totals)
  end)

  it("exits 1 when a task raises, naming the message and the line", function()
    local folder = fixture.job(nil, { ["task.lua"] = fixture.task 'error "boom"' })
    expect(fixture.run(folder), 1, "task.lua:5: boom", "events", "offset 0")
  end)

  it("ends the stream at the end, and not when it is only caught up", function()
    local task = fixture.task("value", 'function Task:on_end_of_stream(collector) collector:send("out", nil, 9) end')
    local folder = fixture.job(nil, { ["task.lua"] = task })
    assert.are.equal("1\n9\n", expect(fixture.run(folder), 0).stdout)
    assert.are.equal("1\n", expect(fixture.run(folder, { "--until", "caught-up" }), 0).stdout)
  end)

  it("keeps its state on files apart from where a run on Kafka caches its own", function()
    local folder = fixture.job()
    expect(fixture.run(folder, { "--state-dir", "state" }), 0)
    assert.is_true(command.exists(folder .. "/state/files/sample-1"))
    assert.is_false(command.exists(folder .. "/state/sample-1"))
  end)

  it("refuses a --state-dir that another run on files holds", function()
    local folder = fixture.job()
    local flags = { "--state-dir", "state", "--input", "events=events", "--output", "out=out" }
    command.spawn({ "run", ".", flags, "--until", "never" }, { cwd = folder }):wait_until(function()
      return command.read(folder .. "/out") ~= nil
    end)
    expect(command.run({ "run", ".", flags }, { cwd = folder }), 1, "state")
  end)
end)

describe("standard output", function()
  local STRAY = 'io.stdout:write "<lua>" and os.execute "echo \'<child>\'" and value'

  it("carries data only, whatever scripts write to it", function()
    local folder = fixture.job(nil, { ["task.lua"] = fixture.task(STRAY, 'io.stdout:write "<load>"') })
    assert.are.equal("1\n", expect(fixture.run(folder), 0, "<load>", "<lua>", "<child>").stdout)
  end)

  it("may be a pipe that closes early", function()
    local folder = fixture.job(nil, { events = ("1\n"):rep(100000) })
    local result = command.shell('"$NEAP" run . --input events=events --set log.level=warn | head -1', { cwd = folder })
    assert.are.equal(1, #command.records(expect(result, 0).stdout))
    assert.are.equal("", result.stderr)
  end)

  it("being closed does not hide a task's error", function()
    local task = fixture.task 'value == 2 and error "boom" or value'
    local folder = fixture.job(nil, { ["task.lua"] = task, events = "1\n2\n" })
    local script = 'exec 3> >(true); wait $!; "$NEAP" run . --input events=events >&3'
    expect(command.shell(script, { cwd = folder }), 1, "boom")
  end)
end)

describe("a signal", function()
  local CLOSING = 'function Task:close() print "closed" end'

  for _, name in ipairs { "TERM", "INT" } do
    it("SIG" .. name .. " stops the job cleanly", function()
      local process = fixture.start(fixture.job(nil, { ["task.lua"] = fixture.task("value", CLOSING) }))
      process.ask()
      process:signal(name)
      expect(process:wait(), 0, "closed")
    end)
  end

  it("stops a job whose backlog never ends", function()
    local task = fixture.task('envelope.offset == 0 and print "busy" or 1', CLOSING)
    local folder = fixture.job(nil, { ["task.lua"] = task })
    local script = 'exec "$0" run . --input events=- --output out=/dev/null < <(yes 1)'
    local process = command.spawn({ "-c", script, command.neap }, { program = "bash", cwd = folder })
    process:wait_for_log "busy"
    expect(process:stop(), 0, "closed")
  end)

  it("exits at once the second time", function()
    local stuck = 'function Task:close() print "closing" require("socket").sleep(600) end'
    local process = fixture.start(fixture.job(nil, { ["task.lua"] = fixture.task("value", stuck) }))
    process.ask()
    process:signal "TERM"
    process:wait_for_log "closing"
    command.sleep(150) -- Any sooner, and it counts as an echo of the first.
    expect(process:stop(), 1, "second signal")
  end)

  it("stops a job that is still connecting, which made no state folder", function()
    local silent = assert(socket.bind("127.0.0.1", 0))
    finally(function() silent:close() end)
    silent:settimeout(0)
    local folder = fixture.job()
    local brokers = "127.0.0.1:" .. select(2, silent:getsockname())
    local process = command.spawn({ "run", folder, "--brokers", brokers }, { env = { XDG_STATE_HOME = folder } })
    local connection = process:wait_until(function() return silent:accept() end, "a connection")

    expect(process:stop(), 0)
    connection:close()
    assert.is_false(command.exists(folder .. "/neap"))
  end)

  it("SIGHUP reloads the code, and keeps the old code if the new needs a restart", function()
    local folder = fixture.job(nil, { ["task.lua"] = fixture.task '"first"' })
    local process = fixture.start(folder)
    assert.are.equal("first", process.ask())

    command.write(folder .. "/task.lua", fixture.task '"second"')
    process:signal "HUP"
    process:wait_for_log "reloaded"
    assert.are.equal("second", process.ask())

    command.write(folder .. "/task.lua", fixture.task '"third"')
    command.write(folder .. "/job.lua", fixture.descriptor "stores = { seen = {} }")
    process:signal "HUP"
    process:wait_for_log "restart needed (stores: 'seen' was added)"
    assert.are.equal("second", process.ask())
  end)
end)

describe("on a terminal", function()
  local function on_terminal(flags)
    local slow = fixture.task 'require("socket").sleep(0.01) or value'
    local folder = fixture.job(nil, { ["task.lua"] = slow, events = ("1\n"):rep(50) })
    local line = ("'%s' run . --input events=events %s"):format(command.neap, flags)
    local options = { program = "script", cwd = folder, env = { TERM = "xterm" } }
    return expect(command.run({ "--quiet", "--return", "--command", line, "/dev/null" }, options), 0).stdout
  end

  it("a bounded run shows its progress, and then a summary", function()
    local screen = on_terminal "--output out=out"
    assert.matches("\r\27%[K%d+ in, %d+ out, %d+ a second", screen)
    assert.matches("Done after [%d.]+ s: 50 messages in, 50 out, 0 errors%.", screen)
  end)

  it("no progress line comes between records", function()
    assert.does_not.match("\27", on_terminal "")
  end)

  it("and only there", function()
    assert.does_not.match("Done after", expect(fixture.run(fixture.job()), 0).stderr)
  end)
end)
