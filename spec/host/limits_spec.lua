local command = require "spec.support.command"
local script = require "spec.support.script"
local run, mentions = script.run, script.mentions

local function start(config, options)
  options = options or {}
  options.config = { ["task.on.error"] = "skip" }
  for key, value in pairs(config) do options.config[key] = value end
  return script.start(options)
end

describe("a call that passes the time limit", function()
  after_each(script.close_all)
  after_each(command.clean_up)

  local LIMITED = { ["task.callback.timeout.ms"] = 200 }
  local LOOP = "function() while true do end end"
  for name, source in pairs {
    ["a loop"] = "while true do end",
    ["a loop that catches errors"] = "while true do pcall(LOOP) end",
    ["a loop with a looping error handler"] = "while true do xpcall(LOOP, LOOP) end",
    ["an error handler"] = "xpcall(error, LOOP)",
    ["a last call that catches errors"] = "return pcall(LOOP)",
    ["a coroutine"] = "while true do coroutine.resume(coroutine.create(LOOP)) end",
    ["nested coroutines"] = "coroutine.wrap(function() while true do pcall(coroutine.wrap(LOOP)) end end)()",
    ["a coroutine that is being closed"] = "local co = coroutine.create(function() "
      .. "local _ <close> = setmetatable({}, { __close = LOOP }); coroutine.yield() end) "
      .. "coroutine.resume(co); coroutine.close(co)",
    ["a comparison for sort"] = "table.sort({ 1, 2 }, LOOP)",
  } do
    it("ends, and is undone, in " .. name, function()
      local job = start(LIMITED)
      run(job, "collector:send('out', nil, 'lost')\n" .. source:gsub("LOOP", LOOP))
      mentions(script.log(job), "offset 0", "command.lua:2: timed out", "task.callback.timeout.ms (200 ms)")
      run(job, "collector:send('out', nil, coroutine.wrap(function() return 'next' end)())")
      assert.are.same({ "next" }, script.sent(job))
    end)
  end

  it("leaves a coroutine that it passed through usable", function()
    local job = start(LIMITED)
    run(job, "NEXT = coroutine.wrap(function() for i = 1, math.huge do coroutine.yield(i) end end); NEXT()")
    run(job, "while true do end")
    assert.are.equal(2, run(job, "NEXT()"))
  end)

  it("ends in a read that would block for ever", function()
    local fifo = command.folder() .. "/fifo"
    assert.are.equal(0, command.run({ fifo }, { program = "mkfifo" }).status)
    local job = start(LIMITED)
    run(job, ("while not io.open(%q) do end"):format(fifo))
    mentions(script.log(job), "timed out")
  end)

  it("is judged by its own job's limit, and each call by itself", function()
    local strict, lenient = start(LIMITED), start {}
    local nap = "require('luv').sleep(%d); collector:send('out', nil, 'slept')"
    run(lenient, nap:format(400))
    assert.are.same({ "slept" }, script.sent(lenient))
    run(strict, "while true do end")
    mentions(script.log(strict), "timed out")

    local records = {}
    for i = 1, 100 do records[i] = { value = nap:format(5) } end
    strict:send_all("commands", records)
    assert.are.equal(100, #strict:output "out")
  end)

  it("is the only one undone in a backlog, even if it returns", function()
    local job = start(LIMITED)
    local send = "collector:send('out', nil, envelope.offset); "
    job:send_all("commands", script.records {
      send, send, send .. "while true do end", send, send .. "return pcall(" .. LOOP .. ")", send,
    })
    assert.are.same({ 0, 1, 3, 5 }, script.sent(job))
    mentions(script.log(job), "offset 2")
  end)

  it("fails the start if it is init, and the load if it is a module's own code", function()
    mentions(script.failure(start, LIMITED, { methods = "function Task:init() while true do end end" }),
      "init", "task.lua:9: timed out")
    local job = start(LIMITED)
    local reloaded, reason = job:reload { task = "\nwhile true do end" }
    assert.is_nil(reloaded)
    mentions(reason, "task.lua:2: timed out")
    assert.are.equal(1, run(job, "1"))
  end)

  local function spawn(process, timeout_ms)
    local folder = command.folder {
      ["job.lua"] = [[return { name = "slow", task = "task", inputs = { lines = {} }, outputs = { out = {} } }]],
      ["task.lua"] = ("return { process = function(_, envelope, collector) %s end }"):format(process),
    }
    return command.spawn({ "run", folder, "--input", "lines=-", "--set", "task.callback.timeout.ms=" .. timeout_ms },
      { stdin = "1\n2\n" })
  end

  it("makes the process exit 1, naming the message, if it cannot be interrupted", function()
    local stuck = {
      spawn("if envelope.offset == 1 then (('a'):rep(60)):find(('a*'):rep(30) .. 'b') end", 200),
      spawn("if envelope.offset == 1 then setmetatable({}, { __gc = " .. LOOP .. " }); collectgarbage() end", 200),
    }
    for _, process in ipairs(stuck) do
      local result = process:wait()
      assert.are.equal(1, result.status)
      mentions(result.stderr, "stream 'lines', partition 0, offset 1", "cannot be interrupted")
    end
  end)

  it("is not one whose process was frozen meanwhile", function()
    local thawed = command.folder() .. "/thawed"
    local nap = "print 'napping'; repeat require('luv').sleep(100) until io.open(%q); require('luv').sleep(100)"
    local process = spawn(nap:format(thawed), 1500)
    process:wait_for_log "napping"
    command.sleep(200) -- The watchdog has now seen the call.
    process:signal "STOP"
    command.sleep(1500)
    command.write(thawed, "")
    process:signal "CONT"
    local result = process:wait()
    assert.are.equal(0, result.status, result.stderr)
  end)
end)

describe("a call that passes the memory limit", function()
  after_each(script.close_all)

  local SMALL = { ["lua.memory.limit.mb"] = 8 }

  for name, source in pairs {
    ["a string that doubles"] = "local s = 'x' while true do s = s .. s end",
    ["a table that grows"] = "local t = {} while true do t[#t + 1] = { #t } end",
    ["one vast request"] = "local s = ('x'):rep(1 << 30)",
    ["a coroutine"] = "coroutine.wrap(function() local s = 'x' while true do s = s .. s end end)()",
  } do
    it("fails with its line, and the job goes on, for " .. name, function()
      local job = start(SMALL)
      run(job, "collector:send('out', nil, 'lost')\n" .. source)
      mentions(script.log(job), "command.lua:2: not enough memory", "lua.memory.limit.mb (8 MiB)")
      run(job, "collector:send('out', nil, #('x'):rep(2e6))")
      assert.are.same({ 2e6 }, script.sent(job))
    end)
  end

  it("is not one that merely makes much garbage", function()
    assert.are.equal("done", run(start(SMALL), [[
      local live = {}
      for i = 1, 5 do live[i] = ("x"):rep(1e6) end
      for i = 1, 2e5 do local _ = { i, i, i, i } end
      return "done"
    ]]))
  end)
end)
