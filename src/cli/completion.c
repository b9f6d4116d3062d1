/* The completion scripts for bash and zsh. */
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "cli/help.h"

/* Takes a placeholder, or a synopsis that starts with one, or nullptr. */
static bool is_path_placeholder(const char *placeholder) {
    static const char *const PATHS[] = {"FILE", "DIR", "LOCATION"};
    for (size_t i = 0; placeholder != nullptr && i < COUNT_OF(PATHS); i++) {
        if (strncmp(placeholder, PATHS[i], strlen(PATHS[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* Puts a backslash before each of the `special` bytes. */
static void print_escaped(const char *text, const char *special) {
    for (; *text != '\0'; text++) {
        if (strchr(special, *text) != nullptr) {
            putchar('\\');
        }
        putchar(*text);
    }
}

static void print_choices(choice_name_function get_choice_name) {
    for (unsigned i = 0; get_choice_name(i) != nullptr; i++) {
        printf("%s%s", i > 0 ? " " : "", get_choice_name(i));
    }
}

/* bash: one `case` over "COMMAND/PREVIOUS WORD" says what may come next. */

static const char BASH_COMPLETE_PATHS[] = "compopt -o default";

static void print_bash_value_case(const char *command, const cli_option *option) {
    printf("    %s/--%s) ", command, option->name);
    if (option->get_choice_name != nullptr) {
        fputs("words='", stdout);
        print_choices(option->get_choice_name);
        putchar('\'');
    } else if (is_path_placeholder(option->placeholder)) {
        fputs(BASH_COMPLETE_PATHS, stdout);
    }
    puts(" ;;");
}

static void print_bash_cases(const char *command, const option_table *table, const char *operands) {
    for (size_t i = 0; i < table->count; i++) {
        if (table->options[i].flag == nullptr) {
            print_bash_value_case(command, &table->options[i]);
        }
    }
    printf("    %s/*) options='", command);
    for (size_t i = 0; i < table->count; i++) {
        printf(" --%s", table->options[i].name);
    }
    printf("'; %s ;;\n", operands);
}

static void begin_bash_script(const cli_command *const *commands, const option_table *options) {
    fputs("_dibs() {\n    local commands='", stdout);
    for (; *commands != nullptr; commands++) {
        printf(" %s", (*commands)->name);
    }
    puts(" '\n"
         "    local word command='' options='' words='' previous=$3\n"
         "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
         "        [[ $commands == *\" $word \"* ]] && command=$word && break\n"
         "    done\n"
         "    case $command/$previous in");
    print_bash_cases("", options, "words=\"help $commands\"");
}

static void add_bash_command(const cli_command *command, const option_table *options) {
    print_bash_cases(command->name, options,
                     is_path_placeholder(command->synopsis) ? BASH_COMPLETE_PATHS : ":");
}

static void end_bash_script(void) {
    puts("    esac\n"
         "    [[ $2 == -* ]] && words=$options\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
         "}\n"
         "complete -F _dibs dibs");
}

const document BASH_COMPLETION = {"bash", begin_bash_script, add_bash_command, end_bash_script};

/* zsh */

/* In double quotes, where _arguments also takes "\]" for a bracket within a description. */
static const char ZSH_SPECIAL_BYTES[] = "\"$`\\]";

static void print_zsh_option(const cli_option *option) {
    printf(" \\\n    \"--%s%s[", option->name, option->flag != nullptr ? "" : "=");
    print_escaped(option->help, ZSH_SPECIAL_BYTES);
    putchar(']');
    if (option->get_choice_name != nullptr) {
        fputs(":value:(", stdout);
        print_choices(option->get_choice_name);
        putchar(')');
    } else if (option->flag == nullptr) {
        printf(":value:%s", is_path_placeholder(option->placeholder) ? "_files" : " ");
    }
    putchar('"');
}

static void print_zsh_options(const option_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        print_zsh_option(&table->options[i]);
    }
}

static void begin_zsh_script(const cli_command *const *commands, const option_table *options) {
    puts("#compdef dibs\n"
         "local curcontext=$curcontext state state_descr line\n"
         "local -A opt_args\n"
         "local -a subcommands=(\n"
         "    \"help:Read about a command\"");
    for (; *commands != nullptr; commands++) {
        printf("    \"%s:", (*commands)->name);
        print_escaped((*commands)->summary, ZSH_SPECIAL_BYTES);
        puts("\"");
    }
    fputs(")\n_arguments -C -A '-*' ':command:->command' '*::operand:->operand'", stdout);
    print_zsh_options(options);
    puts(" && return\n"
         "case $state/$words[1] in\n"
         "command/* | operand/help) _describe command subcommands ;;");
}

static void add_zsh_command(const cli_command *command, const option_table *options) {
    printf("operand/%s) _arguments -S '*:operand:%s'", command->name,
           is_path_placeholder(command->synopsis) ? "_files" : " ");
    print_zsh_options(options);
    puts(" ;;");
}

static void end_zsh_script(void) {
    puts("esac");
}

const document ZSH_COMPLETION = {"zsh", begin_zsh_script, add_zsh_command, end_zsh_script};
