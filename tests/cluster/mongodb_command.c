/* mongodb_command URL DATABASE JSON runs one command, and prints the reply as JSON. It replaces
 * MongoDB's shell, which conda-forge does not have. */
#include <mongoc/mongoc.h>

#include <stdio.h>

int main(int argc, char **argv) {
    mongoc_init();
    bson_error_t error = {.message = "usage: mongodb_command URL DATABASE JSON"};
    bson_t *const command =
        argc == 4 ? bson_new_from_json((const uint8_t *)argv[3], -1, &error) : nullptr;
    mongoc_client_t *const client = command == nullptr ? nullptr : mongoc_client_new(argv[1]);
    bson_t reply = BSON_INITIALIZER;
    const bool succeeded =
        client != nullptr &&
        mongoc_client_command_simple(client, argv[2], command, nullptr, &reply, &error);
    char *const text = bson_as_relaxed_extended_json(&reply, nullptr);
    puts(succeeded ? text : error.message);
    bson_free(text);
    bson_destroy(&reply);
    bson_destroy(command);
    mongoc_client_destroy(client);
    mongoc_cleanup();
    return !succeeded;
}
