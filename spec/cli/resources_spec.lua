local command = require "spec.support.command"
local fixture = require "spec.files.fixture"

local expect = fixture.expect

after_each(command.clean_up)

-- AddressSanitizer has an allocator of its own, and needs terabytes of addresses.
local SANITIZED = command.read "/proc/self/maps":find "libasan"

-- Runs the job with `tasks` partitions of one line each, after the shell commands in `limits`.
local function run_within(limits, folder, tasks, flags)
  command.write(folder .. "/in.jsonl", "7\n")
  return command.shell(('%s; exec "$NEAP" run . %s %s'):format(limits, ("--input events=in.jsonl "):rep(tasks),
    flags or ""), { cwd = folder })
end

describe("a thousand tasks with one small store entry each", function()
  it("take under 200 MB, and more open files than the soft limit allows", function()
    local folder = fixture.job(fixture.COUNT, { fields = fixture.STORES .. ', container_context = "peak"', files = {
      ["peak.lua"] = [[
        local function stop()
          local status <close> = io.open "/proc/self/status"
          print("peak " .. status:read "a":match "VmHWM:%s*(%d+) kB")
        end
        return { create = function() return { stop = stop } end }]] } })
    local result = run_within("ulimit -Sn 1024", folder, 1000)
    assert.are.equal(1000, #command.lines(expect(result, 0)))
    local peak_mb = tonumber(result.stderr:match "peak (%d+)") * 1024 / 1e6
    assert.is_true(SANITIZED ~= nil or peak_mb < 200, peak_mb .. " MB")
  end)
end)

describe("local state that cannot be written", function()
  it("is the only error of the run", function()
    local folder = fixture.job(fixture.COUNT, { fields = fixture.STORES, more = "function Task:flush() end" })
    local result = run_within("export TMPDIR=/proc/none", folder, 1)
    expect(result, 1, "cannot write the local state in /proc/none")
    assert.is_nil(result.stderr:match "[^\n]* failed: [^\n]*")
  end)

  it("does not hide an error of the script's own close", function()
    local folder = fixture.job(fixture.COUNT, { fields = fixture.STORES,
      more = 'function Task:close() error "of its own" end' })
    expect(run_within("export TMPDIR=/proc/none", folder, 1, "--set task.commit.ms=0"), 1, "of its own")
  end)
end)

if SANITIZED then return end

describe("an abort with memory to spare", function()
  it("is not taken for a shortage", function()
    expect(run_within("ulimit -c 0", fixture.job 'os.execute "kill -ABRT $PPID"', 1), 128 + 6)
  end)
end)

describe("a limit on virtual memory", function()
  local LIMIT = "ulimit -v 1000000"

  it("is named when local copies do not fit", function()
    local result = run_within(LIMIT, fixture.job(fixture.COUNT, { fields = fixture.STORES }), 100)
    expect(result, 1, "ulimit -v")
    assert.is_nil(result.stderr:find "remote table")
  end)

  it("is named when the core runs out", function()
    local folder = fixture.job([[
      local totals, value = self.context.task:store "totals", ("x"):rep(4 << 20)
      for i = 1, 1000 do totals:put("k" .. i, value) end]], { fields = fixture.STORES })
    expect(run_within("ulimit -v 400000", folder, 1), 1, "out of memory", "ulimit -v", "400000 KiB")
  end)

  it("is named when a script runs out, and is not blamed on the message", function()
    local folder = fixture.job 'local _ = ("x"):rep(500 << 20)'
    expect(run_within("ulimit -v 400000", folder, 1, "--set task.on.error=skip"), 1, "out of memory", "ulimit -v")
  end)
end)
