/* An index becomes a name in three steps, each of which is injective:
 *
 *   index  ->  stream, rank  ->  a keyed permutation of the rank  ->  a token of each field
 *
 * Even ranks are the names of the data set, and odd ranks are the absent names. */
#include "benchmark/generator.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "base/threads.h"
#include "benchmark/grammar.h"

/* Word lists. A space terminates each word. Any edit changes every data set.
 *
 * 1. An ASCII word has at least three letters, and is a prefix of no other word of the four lists.
 *    So a sequence of words, followed by up to two initials, has only one parse.
 * 2. Each Cyrillic and Greek word has a letter that is not confusable with ASCII, so its key keeps
 *    its script. */

static const char FIRST_NAMES[] =
    "aaron abby adam adil aida aiko aisha ajay akira alan alba alex ali alma amal amir amy ana "
    "andre anil anna anton arjun aria arlo asha ava axel ayla bao bart bea bella ben beth bianca "
    "bilal boris brad bram bruno cal cara carl carmen chad chen chloe chris cindy clara cody cole "
    "cora craig cyrus dale dana dario dave dean deepa della denis dev diana diego dina dirk dora "
    "doug drew dylan eddie edith efe elena eli ella elsa emil emma enzo eric erin esme ethan eva "
    "ezra fabio farah fay felix femi fern finn fiona flora fran fred freya gabe gail gary gemma "
    "gina glen goran grace greg greta gus gwen hamza hana hans harry hassan hazel heidi helen "
    "henry hiro holly hugo ian ida igor ilya imran ines inga ira irene iris isaac isla ivan ivy "
    "jack jade jake jamal james jana jane jared jason javi jay jean jeff jen jess jill jim jin "
    "joan jodi joe john jon jorge jose josh joy juan jude judy julia jun kai kamal karen karl "
    "kate kay keith kelly ken kevin kiara kim kira kofi kurt kyle lana lara lars laura leah lee "
    "leila lena leo lewis lexi liam lila lily lina lisa liv liz logan lola lori lou luca lucy "
    "luis luke luna lynn mack maja marco maria mark marta mary mateo matt max maya meg mei mia "
    "mike mila milo mina mira molly mona nadia naomi nate ned neil nell nick nico nika nils nina "
    "noah noel noor nora olaf olga ollie omar oona oscar otis otto owen pablo pam paolo paul "
    "pedro peggy pete phil pia piotr polly priya quinn rafa rahul raj ralph rami raul ravi ray "
    "reza rhea rick rita rob rohan ron rory rosa ross roy ruby rui russ ruth ryan sadie sam sana "
    "sara sasha scott sean seth shane sid simon sofia sonia stan steve sue suki sven tamar tania "
    "tara ted tess theo tia tim tina toby todd tom tony tracy troy tyler ugo uma una uri val vera "
    "vic vik vince viola vlad wade walt wanda wei wendy wes will xavi xena yara yash yuki yuna "
    "yuri yusuf zach zain zara zeke zoe zora ";

static const char SURNAMES[] =
    "abbott abe adler ahmed akin allen alvarez arora bach baker banks barnes bauer becker berg "
    "blake bloom bose boyd braun brooks brown burke burns byrne cannon carter castro chan chavez "
    "cho clark cohen conti cook cooper costa cox cruz dahl das davis demir diaz dixon doyle "
    "dubois duffy dunn dutta eze faber ferrari fischer flynn ford foster fuchs garcia gibbs gill "
    "gomez grant gray gupta haas hahn hall hart hayes hill holm horvat howard huang hunt ito iyer "
    "jacobs jain jovic kaplan kato kaur keller khan klein koch kovac kruger kumar lane lang levy "
    "lim lind liu lloyd lopez lund lyons malik mason mehta meyer miller mills moore mori moss "
    "murphy myers nagy nair nash nguyen novak nowak okafor olsen ono ortiz ozturk palmer parker "
    "patel payne perez perry petrov pham popov porter price ramos rao reed reid reyes ricci riley "
    "rivera romano roth rowe sato schulz sharma shaw silva singh smith soto sousa stein suzuki "
    "tanaka taylor torres tran turner vance vargas vega vogel wagner walker walsh wang ward watts "
    "weber wells wong wood wright yadav yang yilmaz young zhang zhao zhou ";

static const char NOUNS[] =
    "ace acorn ape apple arrow atlas atom badger bagel bard bass bat bay bee berry bike bird "
    "bison boat bolt bone book boot boss box bread brick bud bug bull bunny byte cab cactus cake "
    "camel camp candy cape cat cave cedar chef chess chip city clam clay cliff cloud clover club "
    "coast cobra cocoa code coin colt comet cone cork corn cove cow crab crane creek crow cub cup "
    "daisy dart dawn deer dice dingo disco dock dodo dog dove dragon dream drift drum duck dude "
    "duke dune dusk eagle echo eel egg elf elk elm ember emu falcon fang farm fawn fig finch fire "
    "fish fjord flame flash flute foam fog folk forge fox frog fudge gal game gate gear gecko "
    "geek ghost girl glow gnome goat golf goose grape grove guru gull guy hare harp hat hawk hero "
    "hike hippo hive honey hood hook hope horse hound husky ibis ice imp isle jazz jet jewel judo "
    "kelp key kid king kite kiwi knight knot koala koi lady lake lamb lamp lark lava leaf lemon "
    "lion llama loft loop lord lotus lynx mage mango maple mars maze melon mesa milk mocha mole "
    "monk moon moose moth mouse mule muse myth nest newt night ninja nomad nook note nut oak "
    "oasis ocean onyx opal orbit orca otter owl panda path peach peak pear pepper pie pig pilot "
    "pine pixel pizza plum poet pond pony poppy prism pug puma punk pup quail queen quest quill "
    "quiz rain raven reef rhino rice rider ridge ring road rock rogue rook rose rover rune sage "
    "sail scout seed shark sheep ship silk skate sky sloth snail snake sock soda song soul soup "
    "spark squid stag star stone storm sugar sun surf sushi swan taco tale tank tea tide tiger "
    "toad toast tofu torch town toy trail tree trout tulip tuna tune twig vibe vine viper void "
    "volt waffle wasp wave whale wind wing wizard wolf wombat worm wren yak yarn yeti yoga zebra "
    "zero zone zoo ";

static const char ADJECTIVES[] =
    "able acid aged airy amber aqua arctic avid azure big bitter black blue bold brave brisk busy "
    "chill civil clever cold cool cosmic cozy crazy crisp curly cute cyber daily damp dark dear "
    "deft dizzy dry dual dusty eager early easy eerie epic even fair fancy fast fiery fine firm "
    "fit flat fluffy fond free fresh frosty full funky fuzzy giant glad gold good grand great "
    "green grey grim happy hardy hasty hazy heavy hidden high hot huge humble hyper icy idle inky "
    "iron jolly juicy just keen kind late lazy lone lost low lucky lush mad magic mellow merry "
    "mighty mild mini minty misty moody muddy neat neon next nice nifty noble noisy odd old olive "
    "open pale perky pink plain plush polar posh prime proud pure quick quiet rad rapid rare raw "
    "real red retro rich ripe rosy rough round rusty safe salty sandy shady sharp shiny shy "
    "silent silly sleek slim slow sly smart smoky snowy soft solar solo sonic sour spicy still "
    "super sweet swift tall tame tidy tiny tough true turbo twin ultra urban vast vivid warm wavy "
    "wee white wild wise witty woolly zany zen zesty ";

static const char CYRILLIC_WORDS[] =
    "иван мария ольга павел елена дмитрий ирина никита юлия андрей даша миша катя саша таня олег "
    "лена женя федор лиза денис надя вадим люба илья алина максим полина глеб волк лиса медведь "
    "орел сокол луна солнце звезда ночь день дождь лес поле пламя лед зима лето птица ёж дуб липа "
    "чай мёд сила душа мир луч шторм туча волна клён заяц филин пчела дракон рыцарь пилот искра "
    "радуга ";

static const char GREEK_WORDS[] =
    "νίκος ελένη γιώργος σοφία κώστας δήμητρα γιάννης βασίλης πέτρος άλκης δάφνη θάνος φώτης "
    "στέλλα λένα μάνος σπύρος χρήστος ζωή ηλίας θάλεια λουκάς μάρκος παύλος όλγα τάσος φοίβη άρης "
    "ήλιος θάλασσα αστέρι λύκος αετός φως άνεμος δάσος νησί φωτιά ελιά μέλι σελήνη ουρανός "
    "δελφίνι αλεπού βράχος λίμνη φίλος ψυχή καρδιά ρόδο πουλί ψάρι δρόμος κόσμος ήρωας λόγος "
    "χρόνος ταξίδι σύννεφο αλάτι δέντρο φεγγάρι μήλο ";

static const char ACCENTED_WORDS[] =
    "josé maría andré zoë renée søren björn jürgen françois inés joão łukasz michał jiří tomáš "
    "ağa çelik gül özge şule müller núñez peña garcía lópez pérez gómez sánchez dvořák kovács "
    "lászló zoltán istván åsa märta håkan chloé léa hélène noël agnès rémi céline raúl ramón "
    "iñaki café étoile forêt rêve été château mañana corazón león niño sueño pájaro bär löwe grün "
    "könig vögel fjäll sjö blå maçã coração żaba słońce kůň růže đức hương nguyễn ";

static const char HAN_SURNAMES[] =
    "王 李 张 刘 陈 杨 黄 赵 吴 周 徐 孙 马 朱 胡 郭 何 高 林 罗 郑 梁 谢 宋 唐 许 韩 冯 邓 曹 "
    "彭 曾 肖 田 董 袁 潘 于 蒋 蔡 余 杜 叶 程 苏 魏 吕 丁 任 沈 姚 卢 姜 崔 钟 谭 陆 汪 范 金 ";

static const char HAN_GIVEN_NAMES[] =
    "伟 芳 娜 敏 静 丽 强 磊 军 洋 勇 艳 杰 娟 涛 明 超 秀 霞 平 刚 桂 英 华 玉 萍 红 玲 芬 燕 "
    "彬 鹏 辉 斌 宇 浩 凯 健 俊 帆 旭 宁 龙 欣 怡 佳 婷 雪 梅 兰 竹 菊 松 云 海 山 川 月 星 光 "
    "春 夏 秋 冬 雨 晨 思 文 志 建 国 子 涵 博 轩 然 ";

/* Grammars */

/* F first name, S surname, N noun, A adjective; P is F or S, T is N or A, W is any of them.
 * i initial, _ separator, Y year; 2 and 3 are that many digits.
 * C Cyrillic, G Greek, L accented Latin; H and h Chinese family and given names. */
typedef const char *const stream_patterns[MAX_TEMPLATES];

static stream_patterns TYPICAL_PATTERNS[] = {
    {"F_S", "F_S2", "Fii22"}, {"AN2", "AN3", "Nii22"},  {"FSY", "FS3", "Sii32"},
    {"ANY", "NA3", "Aii32"},  {"FS2", "FN3", "Fi33"},   {"A_N", "A_N2", "Si33"},
    {"ANF", "NN3", "Ni33"},   {"F_i_S", "AF3", "Ai33"}, {"F_N2", "NF3", "F322"},
    {"A_N_2", "N322"},        {"i_SY", "i_P32"},        {"F_S_Y", "SF3", "i_T32"},
    {"F2", "Fi_Y", "Wi_32"},  {"F_Y", "AF2", "W_33"},   {"N_N2", "PT22"},
    {"SF2", "FF3", "TP22"},
};
static stream_patterns LONG_PATTERNS[] = {{"F_S_A_N3333"}};
static stream_patterns UNICODE_PATTERNS[] = {
    {"C_C2", "C_C22", "C_C33"},
    {"G_G2", "G_G22", "G_G33"},
    {"L_L2", "L_L22", "L_L33"},
    {"Hhh", "Hhh2", "Hhh32"},
};

constexpr unsigned FIRST_YEAR = 1960;
constexpr unsigned YEAR_COUNT = 66;
constexpr size_t MAX_TOKENS = 3000;

/* Written once, by compile_grammars(). */
static grammar_token tokens[MAX_TOKENS];
static size_t token_count;
static grammar_field fields_by_letter['z' + 1];
static name_grammar grammars[STYLE_UNICODE + 1];
static pthread_once_t compile_once = PTHREAD_ONCE_INIT;

static void add_words(char letter, const char *words) {
    const size_t first = token_count;
    for (const char *end; (end = strchr(words, ' ')) != nullptr; words = end + 1) {
        grammar_token *word = &tokens[token_count++];
        word->size = (uint8_t)(end - words);
        memcpy(word->text, words, word->size);
    }
    fields_by_letter[(size_t)letter] = (grammar_field){&tokens[first], token_count - first};
}

static void add_numbers(char letter, int digits, unsigned first, unsigned count) {
    fields_by_letter[(size_t)letter] = (grammar_field){&tokens[token_count], count};
    for (unsigned i = 0; i < count; i++) {
        grammar_token *number = &tokens[token_count++];
        number->size =
            (uint8_t)snprintf(number->text, sizeof number->text, "%0*u", digits, first + i);
    }
}

/* `second` must have been added directly after `first`. */
static grammar_field join_fields(grammar_field first, grammar_field second) {
    return (grammar_field){first.tokens, first.count + second.count};
}

static void compile_fields(void) {
    add_words('\0', " ");
    add_words('F', FIRST_NAMES);
    add_words('S', SURNAMES);
    add_words('N', NOUNS);
    add_words('A', ADJECTIVES);
    fields_by_letter['P'] = join_fields(fields_by_letter['F'], fields_by_letter['S']);
    fields_by_letter['T'] = join_fields(fields_by_letter['N'], fields_by_letter['A']);
    fields_by_letter['W'] = join_fields(fields_by_letter['P'], fields_by_letter['T']);
    add_words('C', CYRILLIC_WORDS);
    add_words('G', GREEK_WORDS);
    add_words('L', ACCENTED_WORDS);
    add_words('H', HAN_SURNAMES);
    add_words('h', HAN_GIVEN_NAMES);
    add_words('i', "a b c d e f g h i j k l m n o p q r s t u v w x y z ");
    add_words('_', "_ . - ");
    add_numbers('2', 2, 0, 100);
    add_numbers('3', 3, 0, 1000);
    add_numbers('Y', 4, FIRST_YEAR, YEAR_COUNT);
}

static void compile_template(name_template *out, const char *pattern) {
    const size_t length = strlen(pattern);
    uint64_t name_count = 1;
    for (size_t i = 0; i < MAX_FIELDS; i++) {
        out->fields[i] = fields_by_letter[(size_t)pattern[size_min(i, length)]];
        name_count = size_min(name_count * out->fields[i].count, UINT64_C(1) << MAX_RANK_BITS);
    }
    out->pattern = pattern;
    out->bits = 63 - (unsigned)__builtin_clzll(name_count);
}

static void compile_grammar(name_grammar *out, stream_patterns *streams, size_t stream_count) {
    out->fields_by_letter = fields_by_letter;
    out->stream_bits = (unsigned)__builtin_ctzll(stream_count);
    for (size_t stream = 0; stream < stream_count; stream++) {
        unsigned bit = 0;
        for (uint8_t i = 0; i < MAX_TEMPLATES && streams[stream][i] != nullptr; i++) {
            compile_template(&out->templates[stream][i], streams[stream][i]);
            out->field_count = (unsigned)size_max(out->field_count, strlen(streams[stream][i]));
            for (; bit < out->templates[stream][i].bits; bit++) {
                out->template_indexes[stream][bit] = i;
            }
        }
    }
}

static void compile_grammars(void) {
    compile_fields();
    compile_grammar(&grammars[STYLE_TYPICAL], TYPICAL_PATTERNS, COUNT_OF(TYPICAL_PATTERNS));
    compile_grammar(&grammars[STYLE_LONG], LONG_PATTERNS, COUNT_OF(LONG_PATTERNS));
    compile_grammar(&grammars[STYLE_UNICODE], UNICODE_PATTERNS, COUNT_OF(UNICODE_PATTERNS));
    grammars[STYLE_LONG].is_truncated = true;
}

/* Names */

constexpr size_t MIN_TRUNCATED_SIZE = 28;
constexpr size_t TRUNCATED_SIZE_COUNT = 5;

generator generator_make(generator_style style, uint64_t seed) {
    pthread_once(&compile_once, compile_grammars);
    generator source = {.grammar = style == STYLE_SEQUENTIAL ? nullptr : &grammars[style]};
    for (size_t i = 0; i < COUNT_OF(source.round_keys); i++) {
        source.round_keys[i] = random_next(&seed);
    }
    return source;
}

/* Permutes the `bits`-bit integers, and returns the result as a fraction of 2^64. Addition,
 * multiplication by an odd number and xorshift are each invertible. */
static inline uint64_t permute_rank(uint64_t rank, unsigned bits, uint64_t key,
                                    uint64_t second_key) {
    const uint64_t mask = (UINT64_C(1) << bits) - 1;
    rank = ((rank + key) * 0xBF58476D1CE4E5B9) & mask;
    rank ^= rank >> (bits / 2);
    rank = ((rank + second_key) * 0x94D049BB133111EB) & mask;
    rank ^= rank >> (bits / 2);
    return (rank * 0x9E3779B97F4A7C15) << (64 - bits);
}

/* Decodes `fraction` as a mixed-radix number with one digit per field, without division. */
static inline size_t write_fields(const grammar_field *fields, size_t count, uint64_t fraction,
                                  char *text) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const grammar_token *token = &fields[i].tokens[random_scale(fraction, fields[i].count)];
        fraction *= fields[i].count;
        memcpy(text + size, token, sizeof *token);
        size += token->size;
    }
    return size;
}

static size_t write_sequential_name(uint64_t number, bool is_absent, char *text) {
    static const char PREFIXES[2][4] = {{'u', 's', 'e', 'r'}, {'p', 'e', 'e', 'r'}};
    memcpy(text, PREFIXES[is_absent], sizeof PREFIXES[0]);
    size_t size = sizeof PREFIXES[0] + 1;
    for (uint64_t power = 10; power <= number; power *= 10) {
        size++;
    }
    for (char *digit = text + size; number != 0; number /= 10) {
        *--digit = (char)('0' + number % 10);
    }
    return size;
}

static size_t write_name(const generator *source, uint64_t index, char *text) {
    const bool is_absent = index >= GENERATOR_ABSENT;
    index %= GENERATOR_ABSENT;
    const name_grammar *grammar = source->grammar;
    if (grammar == nullptr) {
        return write_sequential_name(index + 1, is_absent, text);
    }

    /* Each round assigns one index to every stream, in a different order. */
    const uint64_t round = index >> grammar->stream_bits;
    const uint64_t round_hash = random_mix(round + source->round_keys[0]);
    const size_t stream =
        (index * (round_hash | 1) + (round_hash >> 32)) & ((1U << grammar->stream_bits) - 1);
    const uint64_t rank = 2 * round + is_absent;

    const name_template *template =
        &grammar
             ->templates[stream][grammar->template_indexes[stream][63 - __builtin_clzll(rank | 1)]];
    const uint64_t fraction = permute_rank(rank, template->bits, source->round_keys[1],
                                           source->round_keys[2] * (2 * stream + 1));
    const size_t size = write_fields(template->fields, grammar->field_count, fraction, text);
    return grammar->is_truncated
               ? size_min(size, MIN_TRUNCATED_SIZE + random_scale(round_hash, TRUNCATED_SIZE_COUNT))
               : size;
}

dibs_name generator_make_name(const generator *source, uint64_t index, char *text) {
    return (dibs_name){text, write_name(source, index, text)};
}

const char *generator_get_style_name(generator_style style) {
    static const char *const TEXTS[] = {"typical", "long", "sequential", "unicode"};
    return (size_t)style < COUNT_OF(TEXTS) ? TEXTS[style] : nullptr;
}

/* Output, double-buffered: one thread writes the chunks of the previous round while the others fill
 * those of the next. */

constexpr size_t NAMES_PER_CHUNK = 16384;
constexpr size_t CHUNKS_PER_ROUND = 16;
constexpr size_t NAMES_PER_ROUND = NAMES_PER_CHUNK * CHUNKS_PER_ROUND;

typedef struct {
    size_t size;
    char text[NAMES_PER_CHUNK * GENERATOR_BUFFER_SIZE];
} line_chunk;

typedef struct {
    const generator *source;
    uint64_t next_index, end;
    line_chunk *filling, *filled;
    int descriptor;
    int error_number; /* an errno, or 0 */
} name_writer;

static void fill_chunk(const name_writer *writer, size_t chunk_index) {
    line_chunk *chunk = &writer->filling[chunk_index];
    const uint64_t first = writer->next_index + chunk_index * NAMES_PER_CHUNK;
    const uint64_t end = size_min(first + NAMES_PER_CHUNK, writer->end);
    size_t size = 0;
    for (uint64_t index = first; index < end; index++) {
        size += generator_make_name(writer->source, index, chunk->text + size).size;
        chunk->text[size++] = '\n';
    }
    chunk->size = size;
}

static void write_chunks(name_writer *writer) {
    for (size_t i = 0; i < CHUNKS_PER_ROUND && writer->error_number == 0; i++) {
        if (!file_write(writer->descriptor, writer->filled[i].text, writer->filled[i].size)) {
            writer->error_number = errno;
        }
    }
}

static void run_task(size_t task_index, void *context) {
    if (task_index == 0) {
        write_chunks(context);
    } else {
        fill_chunk(context, task_index - 1);
    }
}

dibs_status generator_write(const generator *source, uint64_t first, uint64_t count, int descriptor,
                            dibs_error *error) {
    line_chunk *chunks = calloc(2 * CHUNKS_PER_ROUND, sizeof *chunks);
    if (chunks == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    name_writer writer = {source,     first, first + count, chunks, chunks + CHUNKS_PER_ROUND,
                          descriptor, 0};
    for (; writer.next_index < writer.end && writer.error_number == 0;
         writer.next_index += NAMES_PER_ROUND) {
        parallel_run(1 + CHUNKS_PER_ROUND, run_task, &writer);
        line_chunk *const written = writer.filled;
        writer.filled = writer.filling;
        writer.filling = written;
    }
    write_chunks(&writer);
    free(chunks);
    errno = writer.error_number;
    return writer.error_number == 0 ? DIBS_OK
                                    : FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write the names");
}
