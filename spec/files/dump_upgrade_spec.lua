local command = require "spec.support.command"
local fixture = require "spec.files.fixture"
local handover = require "spec.upgrade.handover"

describe("a state folder that the release made from a kcat dump, in one task", function()
  after_each(command.clean_up)

  it("goes on in one task, and says how to keep the partitions apart", function()
    local function dump(partitions)
      local list = {}
      for i, partition in ipairs(partitions) do
        list[i] = ('{"topic":"t","partition":%d,"offset":%d,"ts":5,"key":null,"payload":"7"}'):format(partition, 70 + i)
      end
      return fixture.lines(list)
    end
    local folder = fixture.job(fixture.COUNT, { fields = fixture.STORES, files = { dump = dump { 2, 0 } } })
    local flags = "run . --input events=dump --input-format kcat --output-format values --state-dir state"
    local release = command.shell('env -u LD_LIBRARY_PATH "$NEAP" ' .. flags,
      { cwd = folder, env = { NEAP = handover.builds().release.program } })
    assert.are.equal("1\n2\n", fixture.expect(release, 0))

    command.write(folder .. "/dump", dump { 2, 0, 1, 2 })
    local result = command.shell('"$NEAP" ' .. flags, { cwd = folder })
    assert.are.equal("3\n4\n", fixture.expect(result, 0, "dump holds several partitions", "a new --state-dir"))
  end)
end)
