// What the server and the file tools both know of tenants' directories.

/** The folder in a server's root that holds a directory for each tenant. The file tools never go into it from above. */
export const tenantsFolder = ".rewake-tenants"
