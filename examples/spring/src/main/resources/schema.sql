-- The fence is the highest token that has read the row.
CREATE TABLE IF NOT EXISTS example_stock (
  id VARCHAR(36) PRIMARY KEY,
  units INT NOT NULL,
  fence BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS example_ticket (
  concert VARCHAR(36) NOT NULL,
  buyer VARCHAR(36) NOT NULL
);
