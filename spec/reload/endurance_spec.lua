local fixture = require "spec.reload.fixture"
local uv = require "luv"

local function entries(folder)
  local count = 0
  for _ in uv.fs_scandir_next, assert(uv.fs_scandir(folder)) do
    count = count + 1
  end
  return count
end

local function read(path)
  local file <close> = assert(io.open(path))
  return file:read "a"
end

local function footprint()
  collectgarbage()
  return {
    descriptors = entries "/proc/self/fd",
    threads = entries "/proc/self/task",
    memory_kb = tonumber(read("/proc/self/status"):match "RssAnon:%s*(%d+)"),
  }
end

-- AddressSanitizer holds freed memory back, and reports leaks itself.
local function assert_flat(before, after)
  assert.are.same({ before.descriptors, before.threads }, { after.descriptors, after.threads })
  if not read("/proc/self/maps"):find "libasan" then
    local growth_kb = after.memory_kb - before.memory_kb
    assert.is_true(growth_kb < 2048, ("memory grew by %d kB"):format(growth_kb))
  end
end

describe("1,000 reloads, a fifth of them bad,", function()
  it("leave one timer, and flat memory, descriptors and threads", function()
    local init = [[self.file, self.ballast = io.open "/dev/null", ("x"):rep(50000)
      context.task.metrics:counter("starts"):inc()
      context.task.scheduler:schedule("tick", 1000, function(collector) collector:send("out", nil, "tick") end) ]]
    local good = { task = fixture.task("v1", { init = init, on_unload = "return self.ballast" }) }
    local bad = { { task = "not Lua" }, { task = fixture.task("v2", { init = init .. "error 'no'" }) } }
    local job <close> = fixture.start { modules = good }

    local before
    for round = 1, 1000 do
      local broken = round % 5 == 0 and bad[round % 2 + 1]
      assert.are.equal(not broken or nil, (job:reload(broken or good)))
      assert.are.equal("v1 sees " .. round, fixture.ask(job))
      job:log()
      if round == 200 then before = footprint() end
    end
    assert_flat(before, footprint())

    job:advance(1000)
    assert.are.same({ "tick" }, fixture.values(job))
  end)
end)

describe("jobs that a spec forgets", function()
  it("are freed by the collector", function()
    fixture.start()
    local before = footprint()
    local jobs, holding_a_file = {}, fixture.task("v1", { init = "self.file = io.open '/dev/null'" })
    for index = 1, 20 do
      jobs[index] = fixture.start { modules = { task = holding_a_file } }
    end
    assert.is_true(footprint().descriptors > before.descriptors)
    while table.remove(jobs) do end
    assert.are.equal(before.descriptors, footprint().descriptors)
  end)
end)
