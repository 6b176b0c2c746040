local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

describe("a limit on virtual memory", function()
  after_each(command.clean_up)

  it("lets a job finish, or ends it with status 1 and the cause, whatever runs out first", function()
    if command.read "/proc/self/maps":find "libasan" then
      return pending "AddressSanitizer needs terabytes of addresses"
    end
    local job = kafka.job { task = kafka.COUNT, partitions = 2, stores = { totals = {} } }
    job:produce("input", kafka.keyed_lines(10, 10))
    for _, megabytes in ipairs { 150, 200, 250, 300, 400, 500, 700, 1000 } do
      -- A job of its own each time, which need not wait for the last one's member to time out.
      local result = command.shell(('ulimit -v %d000; exec "$NEAP" run . --brokers %s --until end --set job.id=%d')
        :format(megabytes, job.address, megabytes), { cwd = job.folder })
      local named = result.stderr:find "ulimit %-v" or result.stderr:find "thread"
      assert(result.status == 0 or result.status == 1 and named,
        ("status %d under %d MB:\n%s"):format(result.status, megabytes, result.stderr))
    end
  end)
end)
