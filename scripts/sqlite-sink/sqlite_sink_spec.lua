local driver = require "luasql.sqlite3"
local testing = require "neap.testing"

describe("sqlite-sink", function()
  local path, environment, connection, job

  local function column(sql)
    local cursor, values = assert(connection:execute(sql)), {}
    for value in function() return (cursor:fetch()) end do
      values[#values + 1] = value
    end
    return values
  end

  local function stored_orders()
    return column "SELECT value ->> 'order' FROM records ORDER BY 1"
  end

  local function order(number, partition)
    job:send("orders", "ann", { order = number }, { partition = partition or 0 })
  end

  before_each(function()
    path, environment = os.tmpname(), driver.sqlite3()
    connection = assert(environment:connect(path))
    job = testing.start("job.lua", { partitions = 2, config = { ["app.database"] = path, ["task.commit.ms"] = 1000 } })
  end)

  after_each(function()
    job:stop()
    connection:close()
    environment:close()
    os.remove(path)
  end)

  it("stores each record with the offset that follows it", function()
    order(1)
    order(2, 1)
    order(3)

    assert.are.same({ 1, 2, 3 }, stored_orders())
    assert.are.same({ 2, 1 }, column "SELECT next FROM offsets ORDER BY part")
  end)

  it("goes on from the database's offset after a crash, though Kafka's checkpoint is behind", function()
    order(1)
    order(2)
    job:crash()
    job:restart()
    order(3)

    assert.are.same({ 1, 2, 3 }, stored_orders())
  end)

  it("fills in a database that is behind Kafka's checkpoint, as one from a backup is", function()
    order(1)
    order(2)
    job:stop()
    assert(connection:execute "DELETE FROM records WHERE position = 1")
    assert(connection:execute "UPDATE offsets SET next = 1")
    job:restart()

    assert.are.same({ 1, 2 }, stored_orders())
  end)

  it("passes over what another container has written", function()
    assert(connection:execute "INSERT INTO offsets VALUES ('orders', 0, 1)")
    order(1)
    order(2)

    assert.are.same({ 2 }, stored_orders())
  end)

  it("waits while the database is locked", function()
    assert(connection:execute "BEGIN IMMEDIATE")
    order(1)
    assert(connection:execute "COMMIT")
    assert.are.same({}, stored_orders())

    job:advance(200)
    assert.are.same({ 1 }, stored_orders())
  end)

  it("stores quotes, binary keys and tombstones as they are", function()
    job:send("orders", "'); DROP TABLE records; --", { item = "baker's twine" }, { partition = 0 })
    job:send("orders", "\0\255", nil, { partition = 0 })

    assert.are.same({ "'); DROP TABLE records; --" }, column "SELECT key FROM records WHERE position = 0")
    assert.are.same({ "baker's twine" }, column "SELECT value ->> 'item' FROM records WHERE position = 0")
    assert.are.same({ "00FF" }, column "SELECT hex(key) FROM records WHERE value IS NULL")
  end)
end)
