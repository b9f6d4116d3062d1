/* A store in a MongoDB replica set or sharded cluster. schema.h describes its collections. */
#ifndef STORES_MONGODB_INTERNAL_H
#define STORES_MONGODB_INTERNAL_H

#include "stores/mongodb/schema.h"

/* Deletes a batch of long-expired records if a pass is due, more than `write_count` atomic
 * writes can add. A failure is ignored, since the next pass repeats the work. */
void mongo_purge_expired(mongo_store *self, size_t write_count);

DECLARE_BACKEND_SLOTS(mongo);

#endif
