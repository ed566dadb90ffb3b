// Makes Rewake's tables on Postgres private, and fit for logical replication. Run it after creating any.

// Default privileges may give every new table to a public role, as Supabase's do. Those grants are revoked. Row security
// then keeps out a role that is granted the tables wholesale later, as when a dump is restored there. A role that was
// granted a table by name gets a policy, and so keeps its access.
//
// Under a publication for all tables, Postgres refuses to update a table that has no key and no replica identity.
const onPostgres = `DO $$
DECLARE t record; g record;
BEGIN
  FOR t IN SELECT oid, CAST(oid AS regclass) AS name, relkind, relowner, relacl FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) AND starts_with(relname, 'rewake_')
    AND (relkind = 'r' AND NOT relrowsecurity OR relkind = 'S' AND relacl IS NOT NULL) AND pg_has_role(relowner, 'USAGE')
  LOOP
    FOR g IN SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END AS name,
      grantee = 0 OR grantee IN (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl) AS by_default
      FROM aclexplode(t.relacl) WHERE grantee <> t.relowner
    LOOP
      IF g.by_default THEN EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', t.name, g.name);
      ELSIF t.relkind = 'r' THEN EXECUTE format('CREATE POLICY %I ON %s TO %s USING (true)', 'granted to ' || g.name, t.name, g.name);
      END IF;
    END LOOP;
    CONTINUE WHEN t.relkind = 'S';
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', t.name);
    IF NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = t.oid AND indisprimary) THEN
      EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', t.name);
    END IF;
  END LOOP;
END $$`

export const protectTables = { sqlite: [], postgres: [onPostgres] } as const
