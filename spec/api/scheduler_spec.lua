local script = require "spec.support.script"
local run, refusal, mentions = script.run, script.refusal, script.mentions

-- `memory` and `durable` set a timer of that kind. Either sends "key@time" when it fires.
local METHODS = [[
  function Task:on_timer(key, collector) collector:send("out", nil, key .. "@" .. neap.now_ms()) end
  function Task:durable(key, at_ms) self.context.task.scheduler:schedule(key, at_ms) end
  function Task:memory(key, at_ms)
    self.context.task.scheduler:schedule(key, at_ms, function(...) self:on_timer(key, ...) end)
  end
]]

local function start()
  return script.start { methods = METHODS, now_ms = 1000 }
end

describe("a timer", function()
  after_each(script.close_all)

  for _, kind in ipairs { "memory", "durable" } do
    describe("of the kind " .. kind, function()
      local function schedule(job, source)
        run(job, "local function set(...) self:" .. kind .. "(...) end; " .. source)
      end

      it("fires once, at its time", function()
        local job = start()
        schedule(job, "set('b', 1200); set('a', 1099.5); set('never', math.huge)")
        job:advance(99)
        assert.are.same({}, script.sent(job))
        job:advance(60000)
        assert.are.same({ "a@1100", "b@1200" }, script.sent(job))
      end)

      it("fires in time order when it is past, and never inside the call", function()
        local job = start()
        schedule(job, "set('3', 3); set('2', 2); set('1', 1); set('-1', -1); collector:send('out', nil, 'call')")
        assert.are.same({ "call", "-1@1000", "1@1000", "2@1000", "3@1000" }, script.sent(job))
      end)

      it("is replaced by one with the same key, and can be deleted", function()
        local job = start()
        schedule(job, "set('a', 1100); set('b', 1100); set('', 1400)")
        schedule(job, "set('a', 1300); set('', 1200); task.scheduler:delete 'b'; task.scheduler:delete 'none'")
        job:advance(1000)
        assert.are.same({ "@1200", "a@1300" }, script.sent(job))
      end)

      it(kind == "durable" and "survives a restart and a reload" or "ends with a restart or a reload", function()
        for _, interruption in ipairs { "restart", "reload" } do
          local job = start()
          schedule(job, "set('a', 2000)")
          job[interruption](job)
          job:advance(2000)
          assert.are.same(kind == "durable" and { "a@2000" } or {}, script.sent(job))
        end
      end)
    end)
  end

  it("replaces one of the other kind, and takes its turn among them", function()
    local job = start()
    run(job, [[
      self:memory("a", 1100); self:durable("a", 1400); self:durable("b", 1100); self:memory("b", 1300)
      self:durable("c", 1200)
    ]])
    job:advance(1000)
    assert.are.same({ "c@1200", "b@1300", "a@1400" }, script.sent(job))
  end)

  it("that is durable goes back to the checkpoint in a crash, with the state", function()
    local job = start()
    run(job, "self:durable('a', 1100); coordinator:commit(neap.CURRENT_TASK)")
    job:advance(100)
    job:crash()
    job:restart()
    job:restart()
    assert.are.same({ "a@1100", "a@1100" }, script.sent(job))
  end)

  it("can set itself again, and is given the collector and the coordinator", function()
    local job = start()
    run(job, [[
      local function tick(out, control)
        out:send("out", nil, neap.now_ms())
        if neap.now_ms() == 1300 then control:shutdown(neap.CURRENT_TASK) end
        task.scheduler:schedule("tick", neap.now_ms() + 100, tick)
      end
      task.scheduler:schedule("tick", 1100, tick)
    ]])
    job:advance(1000)
    assert.are.same({ 1100, 1200, 1300 }, script.sent(job))
    assert.is_false(job:is_running())
  end)

  it("lets go of its callback once it has fired, been replaced, deleted, refused or undone", function()
    local job = script.start { config = { ["task.on.error"] = "skip" } }
    run(job, [[
      HELD = setmetatable({}, { __mode = "k" })
      function set(key, at_ms)
        local function callback() return key end
        HELD[callback] = key:sub(1, 10)
        task.scheduler:schedule(key, at_ms, callback)
      end
      set("fired", 0); set("waiting", 5); set("waiting", 5); set("deleted", 5); task.scheduler:delete "deleted"
      pcall(set, ("long"):rep(200), 5)
    ]])
    run(job, "set('undone', 5); error 'undo'")
    assert.are.same({ "waiting" }, run(job, [[
      collectgarbage()
      local keys = {}
      for _, key in pairs(HELD) do keys[#keys + 1] = key end
      return keys
    ]]))
  end)

  it("needs a string key, a time, and a callback or an on_timer", function()
    local job = script.start()
    mentions(refusal(job, "task.scheduler:schedule('a', 1)"), "on_timer")
    mentions(refusal(job, "task.scheduler:schedule(1, 1, print)"), "string expected")
    mentions(refusal(job, "task.scheduler:schedule('a', '1', print)"), "number expected")
    mentions(refusal(job, "task.scheduler:schedule('a', 0/0, print)"), "NaN")
    mentions(refusal(job, "task.scheduler:schedule('a', 1, 'print')"), "function expected")
  end)
end)
