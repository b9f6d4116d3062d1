#include "cli/help.h"

#include <stdio.h>
#include <string.h>

static constexpr int PAGE_WIDTH = 80;
static constexpr int OPTION_HELP_COLUMN = 24;

static const char HELP_USAGE[] = "dibs COMMAND [OPTION]... [OPERAND]...";

static const char HELP_INTRODUCTION[] =
    "dibs says whether a username is taken, and hands a free one to exactly one claimant.";

static const char HELP_EXIT_STATUSES[] =
    "0 if all is free or done; 1 if something is not free, or was denied; 2 on an error.";

static const command_example OVERVIEW_EXAMPLES[COMMAND_EXAMPLES_MAX] = {
    {"dibs import users.txt", "Create ./dibs.db from a list of names"},
    {"dibs check marta", "Ask whether a name is taken"},
    {"dibs claim marta --owner 42", "Take it"},
    {"dibs help check", "Read about a command"},
};

/* --help */

/* The cursor is at column `indent`, where the following lines start too. */
static void print_wrapped(const char *text, int indent) {
    for (int column = indent; *text != '\0';) {
        const int size = (int)strcspn(text, " ");
        if (column > indent && column + 1 + size > PAGE_WIDTH) {
            column = printf("\n%*s", indent, "") - 1;
        }
        column += printf("%s%.*s", column > indent ? " " : "", size, text);
        text += size;
        text += strspn(text, " ");
    }
    putchar('\n');
}

static void print_option(const cli_option *option) {
    const int size =
        printf("  --%s %s", option->name, option->flag != nullptr ? "" : option->placeholder);
    if (size < OPTION_HELP_COLUMN - 1) {
        printf("%*s", OPTION_HELP_COLUMN - size, "");
    } else {
        printf("\n%*s", OPTION_HELP_COLUMN, "");
    }
    print_wrapped(option->help, OPTION_HELP_COLUMN);
    if (option->get_choice_name != nullptr) {
        printf("%*s", OPTION_HELP_COLUMN, "");
        print_wrapped(format_choices(option->get_choice_name).text, OPTION_HELP_COLUMN);
    }
}

static void print_options(const option_table *table) {
    puts("\nOptions:");
    for (size_t i = 1; i <= table->count; i++) {
        print_option(&table->options[i % table->count]); /* --help comes last */
    }
}

static void print_examples(const command_example examples[static COMMAND_EXAMPLES_MAX]) {
    puts("\nExamples:");
    for (size_t i = 0; i < COMMAND_EXAMPLES_MAX && examples[i].line != nullptr; i++) {
        printf("  # %s\n  %s\n", examples[i].purpose, examples[i].line);
    }
}

void help_print_overview(const cli_command *const *commands, const option_table *options) {
    printf("Usage: %s\n\n", HELP_USAGE);
    print_wrapped(HELP_INTRODUCTION, 0);
    puts("\nCommands:");
    for (; *commands != nullptr; commands++) {
        printf("  %-10s%s\n", (*commands)->name, (*commands)->summary);
    }
    print_options(options);
    print_examples(OVERVIEW_EXAMPLES);
    putchar('\n');
    print_wrapped(HELP_EXIT_STATUSES, printf("Exit status: "));
}

void help_print_command(const cli_command *command, const option_table *options) {
    printf("Usage: dibs %s [OPTION]...", command->name);
    if (command->synopsis != nullptr) {
        printf(" %s", command->synopsis);
    }
    puts("\n");
    print_wrapped(command->description, 0);
    print_options(options);
    print_examples(command->examples);
}

/* The man page */

/* Unescaped, roff renders a hyphen or a quote as a character that no shell accepts. */
static void print_roff_text(const char *text) {
    for (; *text != '\0'; text++) {
        switch (*text) {
        case '-':
            fputs("\\-", stdout);
            break;
        case '\'':
            fputs("\\(aq", stdout);
            break;
        case '\\':
            fputs("\\e", stdout);
            break;
        default:
            putchar(*text);
        }
    }
}

/* \& keeps a leading dot from being read as a request. */
static void print_roff_line(const char *request, const char *text) {
    printf("%s\n\\&", request);
    print_roff_text(text);
    putchar('\n');
}

static void print_man_option(const cli_option *option) {
    fputs(".TP\n\\fB\\-\\-", stdout);
    print_roff_text(option->name);
    if (option->flag == nullptr) {
        fputs(" \\fI", stdout);
        print_roff_text(option->placeholder);
    }
    print_roff_line("\\fR", option->help);
    if (option->get_choice_name != nullptr) {
        print_roff_line(".br", format_choices(option->get_choice_name).text);
    }
}

static void print_man_examples(const command_example examples[static COMMAND_EXAMPLES_MAX]) {
    puts(".PP\n.EX");
    for (size_t i = 0; i < COMMAND_EXAMPLES_MAX && examples[i].line != nullptr; i++) {
        fputs("# ", stdout);
        print_roff_text(examples[i].purpose);
        print_roff_line("", examples[i].line);
    }
    puts(".EE");
}

static void begin_man_page(const cli_command *const *commands, const option_table *options) {
    printf(".nr HY 0\n.TH DIBS 1 \"\" \"dibs %s\"\n.nh\n.ad l\n", dibs_version());
    print_roff_line(".SH NAME", "dibs - check and claim usernames");
    print_roff_line(".SH SYNOPSIS", HELP_USAGE);
    print_roff_line(".SH DESCRIPTION", HELP_INTRODUCTION);
    print_man_examples(OVERVIEW_EXAMPLES);
    puts(".SH OPTIONS");
    for (size_t i = 0; i < options->count; i++) {
        print_man_option(&options->options[i]);
    }
    puts(".SH COMMANDS\n.PD 0");
    for (; *commands != nullptr; commands++) {
        printf(".TP 10\n.B %s", (*commands)->name);
        print_roff_line("", (*commands)->summary);
    }
    puts(".PD");
}

/* Only the command's own options: the common ones are described once. */
static void add_man_command(const cli_command *command, const option_table *) {
    printf(".SS\ndibs %s [OPTION]... ", command->name);
    print_roff_text(command->synopsis != nullptr ? command->synopsis : "");
    print_roff_line("", command->description);
    for (size_t i = 0; i < COMMAND_OPTIONS_MAX && command->options[i].name != nullptr; i++) {
        print_man_option(&command->options[i]);
    }
    print_man_examples(command->examples);
}

static void end_man_page(void) {
    print_roff_line(".SH EXIT STATUS", HELP_EXIT_STATUSES);
    print_roff_line(".SH SEE ALSO",
                    "The whole manual is in share/doc/dibs/docs, under /usr or /usr/local.");
}

const document MAN_PAGE = {"man", begin_man_page, add_man_command, end_man_page};
