local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

describe("a store on Kafka whose serde has changed", function()
  after_each(command.clean_up)

  it("is refused with or without its local copy and its offsets, and nothing is written", function()
    local job, expected = kafka.job { task = kafka.COUNT, stores = { totals = { value = "json" } } }, {}
    local function set_serde(name)
      job.descriptor.stores.totals.value = name
      job:save()
    end
    local function assert_refused() kafka.assert_ends(1, job:run(), "store 'totals'", "'json'", "'msgpack'") end
    job:produce("input", kafka.keyed_lines(9, 3, expected))
    job:finish()
    job:produce("input", kafka.keyed_lines(9, 3, expected))
    local written = job.admin:ends(job:changelog "totals", 1)

    set_serde "msgpack"
    assert_refused()
    command.remove(job.state)
    assert_refused()
    job.admin:delete_group(job.group)
    for _ = 1, 2 do assert_refused() end -- By the marker, and then by the label.
    assert.are.same(written, job.admin:ends(job:changelog "totals", 1))

    set_serde "json"
    assert.are.same(expected, kafka.totals(job:finish().stderr))
  end)
end)
