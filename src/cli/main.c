/* Parses the command line, runs the command, and turns its result into an exit status. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "cli/help.h"
#include "cli/output.h"

extern const cli_command INIT_COMMAND, IMPORT_COMMAND, CHECK_COMMAND, CLAIM_COMMAND, HOLD_COMMAND,
    RELEASE_COMMAND, RENAME_COMMAND, SUGGEST_COMMAND, RESERVE_COMMAND, SHOW_COMMAND, EXPORT_COMMAND,
    BACKUP_COMMAND, RESTORE_COMMAND, STATS_COMMAND, VERIFY_COMMAND, SERVE_COMMAND, GEN_COMMAND,
    BENCH_COMMAND, PLAN_COMMAND;

/* In the order of the help. Each is defined by its file in commands/. */
static const cli_command *const COMMANDS[] = {
    &INIT_COMMAND,    &IMPORT_COMMAND, &CHECK_COMMAND,   &CLAIM_COMMAND,   &HOLD_COMMAND,
    &RELEASE_COMMAND, &RENAME_COMMAND, &SUGGEST_COMMAND, &RESERVE_COMMAND, &SHOW_COMMAND,
    &EXPORT_COMMAND,  &BACKUP_COMMAND, &RESTORE_COMMAND, &STATS_COMMAND,   &VERIFY_COMMAND,
#ifdef DIBS_HTTP
    &SERVE_COMMAND,
#endif
    &GEN_COMMAND,     &BENCH_COMMAND,  &PLAN_COMMAND,    nullptr,
};

static const document *const DOCUMENTS[] = {&MAN_PAGE, &BASH_COMPLETION, &ZSH_COMPLETION};

static constexpr unsigned NO_DOCUMENT = UINT_MAX;

static constexpr int EXIT_OK = 0;
static constexpr int EXIT_DENIED = 1;
static constexpr int EXIT_ERROR = 2;

typedef struct {
    const cli_command *command; /* nullptr if none is named */
    bool help, version;
    unsigned document;
    invocation call;
} command_line;

static const char *get_document_name(unsigned index) {
    return index < COUNT_OF(DOCUMENTS) ? DOCUMENTS[index]->name : nullptr;
}

/* With no command, these are the options that may come before one. */
static void list_options(command_line *line) {
    const cli_command *const command = line->command;
    option_table *const table = &line->call.options;
    *table = (option_table){};
    options_add(table, (cli_option){"help", .help = "Show this help", .flag = &line->help});
    for (size_t i = 0; command != nullptr && i < COMMAND_OPTIONS_MAX; i++) {
        if (command->options[i].name != nullptr) {
            options_add(table, command->options[i]);
        }
    }
    if (command == nullptr || command->store != STORE_UNUSED) {
        options_add(table, (cli_option){"store", "LOCATION",
                                        "The store; by default $DIBS_STORE, else ./dibs.db",
                                        .text = &line->call.store});
    }
    options_add(table, (cli_option){"json", .help = "Print JSON Lines", .flag = &line->call.json});
    options_add(table, (cli_option){"version", .help = "Show the version", .flag = &line->version});
    if (command == nullptr) {
        options_add(table,
                    (cli_option){"generate", "WHAT",
                                 "Print the man page, or a shell's completion script",
                                 .choice = &line->document, .get_choice_name = get_document_name});
    }
}

static dibs_status parse_options(command_line *line, option_placement placement, int argc,
                                 char **argv) {
    invocation *const call = &line->call;
    int first = 0;
    list_options(line);
    const dibs_status status =
        options_parse(&call->options, placement, argc, argv, &first, &call->error);
    call->operands = argv + first;
    call->operand_count = (size_t)(argc - first);
    return status;
}

static void skip_operand(invocation *call) {
    call->operands++;
    call->operand_count--;
}

static dibs_status find_command(command_line *line) {
    const char *const name = line->call.operands[0];
    for (const cli_command *const *commands = COMMANDS; *commands != nullptr; commands++) {
        if (strcmp((*commands)->name, name) == 0) {
            line->command = *commands;
            return DIBS_OK;
        }
    }
    return FAIL(&line->call.error, DIBS_BAD_ARGUMENT, "unknown command '%s'", name);
}

static dibs_status validate_operand_count(const cli_command *command, invocation *call) {
    if (call->operand_count < command->min_operand_count) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT, "%s needs %s", command->name,
                    command->synopsis);
    }
    if (call->operand_count > command->max_operand_count) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT, "'%s' is one operand too many",
                    call->operands[command->max_operand_count]);
    }
    return DIBS_OK;
}

/* Once the command is known, the whole command line is parsed again with its options. */
static dibs_status parse_command_line(command_line *line, int argc, char **argv) {
    invocation *const call = &line->call;
    RETURN_IF_ERROR(parse_options(line, OPTIONS_BEFORE_OPERANDS, argc, argv));
    if (call->operand_count > 0 && strcmp(call->operands[0], "help") == 0) {
        line->help = true;
        skip_operand(call);
    }
    if (call->operand_count == 0) {
        line->help = line->help || argc == 1;
        return line->help || line->version || line->document != NO_DOCUMENT
                   ? DIBS_OK
                   : FAIL(&call->error, DIBS_BAD_ARGUMENT, "a command is needed");
    }
    dibs_status status = find_command(line);
    if (status == DIBS_OK) {
        status = parse_options(line, OPTIONS_ANYWHERE, argc, argv);
    }
    if (status != DIBS_OK || line->help || line->version) {
        return status;
    }
    skip_operand(call);
    status = validate_operand_count(line->command, call);
    return status == DIBS_OK ? options_validate(&call->options, &call->error) : status;
}

static dibs_status run_command(const cli_command *command, invocation *call) {
    if (call->store == nullptr) {
        const char *const location = getenv("DIBS_STORE");
        call->store = location != nullptr && location[0] != '\0' ? location : "dibs.db";
    }
    dibs_status status = DIBS_OK;
    if (command->store == STORE_OPENED) {
        const dibs_options options = {.index = DIBS_INDEX_NONE};
        status = dibs_open(&call->checker, call->store, &options, &call->error);
    }
    if (status == DIBS_OK) {
        status = command->run(call);
    }
    dibs_close(call->checker);
    return status;
}

static void print_document(const document *format) {
    command_line line = {};
    list_options(&line);
    format->begin(COMMANDS, &line.call.options);
    for (const cli_command *const *commands = COMMANDS; *commands != nullptr; commands++) {
        line.command = *commands;
        list_options(&line);
        format->add_command(line.command, &line.call.options);
    }
    format->end();
}

static dibs_status execute_command_line(command_line *line) {
    if (line->version) {
        printf("dibs %s\n", dibs_version());
    } else if (line->document != NO_DOCUMENT) {
        print_document(DOCUMENTS[line->document]);
    } else if (line->command == nullptr) {
        help_print_overview(COMMANDS, &line->call.options);
    } else if (line->help) {
        help_print_command(line->command, &line->call.options);
    } else {
        return run_command(line->command, &line->call);
    }
    return DIBS_OK;
}

int main(int argc, char **argv) {
    /* A closed pipe and a limit on file size become failed writes, which clean up and report. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    command_line line = {.document = NO_DOCUMENT};
    dibs_error *const error = &line.call.error;
    if (parse_command_line(&line, argc, argv) != DIBS_OK) {
        output_diagnostic("%s", error->message);
        fprintf(stderr, "Try 'dibs help%s%s'.\n", line.command != nullptr ? " " : "",
                line.command != nullptr ? line.command->name : "");
        return EXIT_ERROR;
    }
    if (execute_command_line(&line) != DIBS_OK || output_flush(error) != DIBS_OK) {
        output_diagnostic("%s", error->message);
        return EXIT_ERROR;
    }
    return line.call.is_denied ? EXIT_DENIED : EXIT_OK;
}
