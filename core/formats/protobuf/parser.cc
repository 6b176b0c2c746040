#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>

#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/strutil.h>

extern "C" {
#include "parser.h"
}

namespace
{
namespace pb = google::protobuf;
using std::string;

/* libprotobuf recurses without a limit, and keeps the full name of every field. */
constexpr size_t DEPTH_LIMIT = 64;
constexpr size_t NAME_LIMIT = 500;
constexpr int BLOCK_BYTES = 256;
constexpr char NO_EDITIONS[] = "Protobuf editions are not supported; use syntax = \"proto2\" or \"proto3\"";

/* A text that ends soon after the first error. The parser would go on, and that can take it very long. */
struct text_stream : pb::io::ArrayInputStream {
    const string &problem;

    text_stream(const char *text, const string &first_error)
        : ArrayInputStream(text, (int)strlen(text), BLOCK_BYTES), problem(first_error)
    {
    }

    bool Next(const void **data, int *size) override
    {
        return problem.empty() && ArrayInputStream::Next(data, size);
    }
};

/* One file, parsed. It keeps the first error, as no exception may pass through libprotobuf. */
struct proto_file : pb::io::ErrorCollector, pb::DescriptorPool::ErrorCollector {
    string name, problem;
    pb::FileDescriptorProto proto;
    pb::compiler::SourceLocationTable locations;
    bool is_text;
    std::set<string> unwritten; /* The messages that map<K, V> stands for. */

    proto_file(const string &file_name, const char *text) : name(file_name)
    {
        string bytes;
        is_text = !text[0] || strpbrk(text, ";{") || !pb::Base64Unescape(text, &bytes) ||
                  !proto.ParseFromString(bytes);
        if (is_text)
            parse(text);
        else if (proto.syntax() == "editions")
            AddError(-1, 0, NO_EDITIONS);
        check();
        proto.set_name(name);
    }

    void AddError(int line, int, const string &message) override
    {
        if (problem.empty())
            problem = name + (line < 0 ? "" : ":" + std::to_string(line + 1)) + ": " + message;
    }

    void AddError(const string &, const string &element, const pb::Message *part, ErrorLocation where,
                  const string &message) override
    {
        if (!problem.empty())
            return;
        int line, column;
        bool found = where == IMPORT ? locations.FindImport(part, element, &line, &column)
                                     : locations.Find(part, where, &line, &column) ||
                                           locations.Find(part, NAME, &line, &column);
        AddError(line, column, found || element == name ? message : element + ": " + message);
    }

    void check() const
    {
        if (!problem.empty())
            throw std::runtime_error(problem);
    }

    /* Refuses what would take libprotobuf's parser too long or too deep. It needs cubic time for optional
     * fields that have one name. */
    void screen(const char *text)
    {
        text_stream input(text, problem);
        pb::io::Tokenizer scan(&input, this);
        std::vector<std::set<string>> optional_names(1); /* For each open brace. */
        for (int since_optional = 0; problem.empty() && scan.Next();) {
            const auto &token = scan.current(), &previous = scan.previous();
            if (token.text == "edition" && previous.type == pb::io::Tokenizer::TYPE_START)
                AddError(token.line, 0, NO_EDITIONS);
            if (token.text == "=" && since_optional > 2 &&
                !optional_names.back().insert(previous.text).second)
                AddError(token.line, 0, "two fields are called " + previous.text);
            bool is_name = token.type == pb::io::Tokenizer::TYPE_IDENTIFIER || token.text == ".";
            since_optional = is_name && (since_optional || token.text == "optional") ? since_optional + 1 : 0;

            if (token.text == "{")
                optional_names.emplace_back();
            /* The parser takes any token after "default =" for a value, even a brace. */
            if (token.text == "}" && optional_names.size() > 1 && previous.text != "=")
                optional_names.pop_back();
            if (optional_names.size() > DEPTH_LIMIT + 1)
                AddError(token.line, 0, "nested more than " + std::to_string(DEPTH_LIMIT) + " deep");
        }
        check();
    }

    void parse(const char *text)
    {
        screen(text);
        text_stream input(text, problem);
        pb::io::Tokenizer tokens(&input, this);
        pb::compiler::Parser parser;
        parser.RecordErrorsTo(this);
        parser.RecordSourceLocationsTo(&locations);
        proto.Clear();
        if (!parser.Parse(&tokens, &proto))
            AddError(-1, 0, "this is not a .proto file");
    }

    /* Keeps the one option that matters here. Others may be too new for libprotobuf, or lack their import. */
    template <typename Part> static void keep_option(Part &part, const char *kept)
    {
        if (!part.has_options())
            return;
        auto &options = *part.mutable_options()->mutable_uninterpreted_option();
        auto is_other = [kept](const pb::UninterpretedOption &option) {
            return option.name_size() != 1 || option.name(0).is_extension() ||
                   option.name(0).name_part() != kept;
        };
        options.erase(std::remove_if(options.begin(), options.end(), is_other), options.end());
    }

    template <typename Part> string full_name(const string &scope, const Part &part)
    {
        string full = scope.empty() ? part.name() : scope + "." + part.name();
        if (full.size() > NAME_LIMIT)
            AddError(name, name, &part, NAME,
                     "a name is longer than " + std::to_string(NAME_LIMIT) + " bytes");
        check();
        return full;
    }

    /* libprotobuf's own check takes quadratic time. `past` is 1 where a range includes its end. */
    template <typename Part, typename Members>
    void check_reserved(Part &part, const Members &members, int past)
    {
        std::map<int, const pb::Message *> used;
        for (const auto &member : members)
            used[member.number()] = &member;
        for (const auto &range : part.reserved_range())
            if (auto at = used.lower_bound(range.start());
                at != used.end() && at->first < (int64_t)range.end() + past)
                AddError(name, part.name(), at->second, NUMBER,
                         std::to_string(at->first) + " is a reserved number");
        part.clear_reserved_range();
    }

    void trim(const string &scope, pb::EnumDescriptorProto &enumeration)
    {
        full_name(scope, enumeration);
        keep_option(enumeration, "allow_alias");
        check_reserved(enumeration, enumeration.value(), 1);
        for (auto &value : *enumeration.mutable_value()) {
            full_name(scope, value);
            value.clear_options();
        }
    }

    void trim(const string &scope, pb::DescriptorProto &message)
    {
        const string full = full_name(scope, message);
        if (is_text && message.options().map_entry())
            unwritten.insert(full);
        keep_option(message, "map_entry");
        check_reserved(message, message.field(), 0);
        message.clear_extension();
        message.clear_extension_range();
        std::set<string> names, folded_names;
        for (auto &field : *message.mutable_field()) {
            full_name(full, field);
            keep_option(field, "packed");
            /* Before version 22, libprotobuf refuses user_name beside username. So json_name has the real
             * name. */
            field.set_json_name(field.name());
            string folded = pb::StringReplace(field.name(), "_", "", true);
            pb::LowerString(&folded);
            if (!names.insert(field.name()).second)
                AddError(name, full, &field, NAME, "two fields are called " + field.name());
            if (!folded_names.insert(folded).second)
                field.set_name(field.name() + "_field_" + std::to_string(field.number()));
        }
        for (auto &oneof : *message.mutable_oneof_decl())
            oneof.clear_options();
        for (auto &nested : *message.mutable_nested_type())
            trim(full, nested);
        for (auto &nested : *message.mutable_enum_type())
            trim(full, nested);
    }

    /* Leaves only what gives a message's bytes their meaning. */
    void trim()
    {
        proto.clear_options();
        proto.clear_service();
        proto.clear_extension();
        proto.clear_weak_dependency();
        proto.clear_source_code_info();
        if (proto.package().size() > NAME_LIMIT)
            AddError(name, name, &proto, NAME, "the package's name is too long");
        for (auto &message : *proto.mutable_message_type())
            trim(proto.package(), message);
        for (auto &enumeration : *proto.mutable_enum_type())
            trim(proto.package(), enumeration);
        check();
    }
};

bool has_file(const char *name)
{
    return pb::DescriptorPool::generated_pool()->FindFileByName(name);
}

/* Owns all that the C structs point to. */
struct description : neap_protobuf_schema {
    pb::DescriptorPool pool;
    std::deque<neap_protobuf_message> message_store;
    std::deque<neap_protobuf_enum> enum_store;
    std::deque<std::vector<neap_protobuf_field>> field_store;
    std::deque<std::vector<neap_protobuf_enum_value>> value_store;
    std::deque<string> default_store;
    std::vector<neap_protobuf_message *> message_list;
    std::vector<neap_protobuf_enum *> enum_list;
    std::vector<const pb::Descriptor *> descriptors;
    std::map<const void *, size_t> indexes;

    void add_built_in(const string &name, neap_protobuf_built_in *built_in)
    {
        if (pool.FindFileByName(name))
            return;
        if (const auto *generated = pb::DescriptorPool::generated_pool()->FindFileByName(name)) {
            proto_file file(name, "");
            generated->CopyTo(&file.proto);
            add(file, built_in);
        } else if (const char *text = built_in(name.c_str())) {
            proto_file file(name, text);
            add(file, built_in);
        }
    }

    const pb::FileDescriptor *add(proto_file &file, neap_protobuf_built_in *built_in)
    {
        for (const string &import : file.proto.dependency())
            add_built_in(import, built_in);
        file.trim();
        const pb::FileDescriptor *built = pool.BuildFileCollectingErrors(file.proto, &file);
        if (!built)
            file.AddError(-1, 0, "the schema is not valid");
        file.check();
        return built;
    }

    neap_protobuf_message *find(const pb::Descriptor *descriptor)
    {
        auto [at, is_new] = indexes.emplace(descriptor, message_list.size());
        if (is_new) {
            neap_protobuf_message &message = message_store.emplace_back();
            message.type.name = descriptor->full_name().c_str();
            message.index = at->second;
            message.is_map_entry = descriptor->options().map_entry();
            message_list.push_back(&message);
            descriptors.push_back(descriptor);
        }
        return message_list[at->second];
    }

    neap_protobuf_enum *find(const pb::EnumDescriptor *descriptor)
    {
        auto [at, is_new] = indexes.emplace(descriptor, enum_list.size());
        if (is_new) {
            std::multimap<int, const char *> sorted;
            for (int i = 0; i < descriptor->value_count(); i++)
                sorted.emplace(descriptor->value(i)->number(), descriptor->value(i)->name().c_str());
            auto &values = value_store.emplace_back();
            for (auto [number, name] : sorted)
                values.push_back({name, number});
            enum_store.push_back({descriptor->full_name().c_str(), at->second,
                                  descriptor->file()->syntax() != pb::FileDescriptor::SYNTAX_PROTO3,
                                  values.data(), values.size()});
            enum_list.push_back(&enum_store.back());
        }
        return enum_list[at->second];
    }

    void add_own(const pb::Descriptor *descriptor, const neap_protobuf_message *parent,
                 const proto_file &file)
    {
        neap_protobuf_message *message = find(descriptor);
        message->parent = parent;
        message->is_written = !file.unwritten.count(descriptor->full_name());
        for (int i = 0; i < descriptor->nested_type_count(); i++)
            add_own(descriptor->nested_type(i), message, file);
    }

    neap_protobuf_field describe(const pb::FieldDescriptor &field)
    {
        if (field.type() == pb::FieldDescriptor::TYPE_GROUP && field.message_type()->options().map_entry())
            throw std::runtime_error(field.file()->name() + ": " + field.full_name() +
                                     ": a group cannot be a map's entry");
        const pb::OneofDescriptor *oneof = field.real_containing_oneof();
        pb::FieldDescriptorProto proto;
        field.CopyTo(&proto);
        return {field.json_name().c_str(),
                (uint32_t)field.number(),
                (neap_protobuf_kind)field.type(),
                field.is_map()         ? NEAP_PROTOBUF_MAP
                : field.is_repeated()  ? NEAP_PROTOBUF_REPEATED
                : field.is_required()  ? NEAP_PROTOBUF_REQUIRED
                : field.has_presence() ? NEAP_PROTOBUF_OPTIONAL
                                       : NEAP_PROTOBUF_IMPLICIT,
                field.is_packed(),
                oneof ? (uint32_t)oneof->index() + 1 : 0,
                oneof ? oneof->name().c_str() : "",
                proto.has_default_value() ? default_store.emplace_back(proto.default_value()).c_str() : "",
                field.message_type() ? find(field.message_type()) : nullptr,
                field.enum_type() ? find(field.enum_type()) : nullptr};
    }

    void describe(const pb::FileDescriptor &own, const proto_file &file)
    {
        for (int i = 0; i < own.message_type_count(); i++)
            add_own(own.message_type(i), nullptr, file);
        own_count = message_list.size();
        for (size_t next = 0; next < message_list.size(); next++) {
            const pb::Descriptor &descriptor = *descriptors[next];
            std::map<int, const pb::FieldDescriptor *> sorted;
            for (int i = 0; i < descriptor.field_count(); i++)
                sorted[descriptor.field(i)->number()] = descriptor.field(i);
            auto &fields = field_store.emplace_back();
            for (auto [number, field] : sorted)
                fields.push_back(describe(*field));
            message_list[next]->fields = fields.data();
            message_list[next]->field_count = fields.size();
            message_list[next]->oneof_count = (size_t)descriptor.real_oneof_decl_count();
        }
        messages = message_list.data();
        message_count = message_list.size();
        enums = enum_list.data();
        enum_count = enum_list.size();
    }
};

template <typename Work> bool attempt(neap_error *error, Work work)
{
    pb::SetLogHandler(nullptr);
    try {
        work();
        return true;
    } catch (const std::exception &problem) {
        (void)snprintf(error->message, sizeof error->message, "%s", problem.what());
        return false;
    }
}

bool list_imports(const char *name, const char *text, void (*add)(void *, const char *, int), void *list,
                  neap_error *error)
{
    return attempt(error, [&] {
        const proto_file file(name, text);
        for (const string &import : file.proto.dependency()) {
            int line, column;
            file.locations.FindImport(&file.proto, import, &line, &column);
            add(list, import.c_str(), line + 1);
        }
    });
}

bool split_set(const char *name, neap_bytes bytes, void (*add)(void *, const char *, const char *),
               void *list, neap_error *error)
{
    return attempt(error, [&] {
        pb::FileDescriptorSet set;
        if (!set.ParseFromArray(bytes.data, (int)bytes.size) || set.file().empty() ||
            set.file_size() > NEAP_SCHEMA_FILE_LIMIT)
            throw std::runtime_error(string(name) + ": this is not a FileDescriptorSet of 1 to " +
                                     std::to_string(NEAP_SCHEMA_FILE_LIMIT) +
                                     " files; make one with protoc --include_imports --descriptor_set_out");
        for (auto &file : *set.mutable_file()) {
            string text;
            file.clear_source_code_info();
            pb::Base64Escape(file.SerializeAsString(), &text);
            add(list, file.name().c_str(), text.c_str());
        }
    });
}

neap_protobuf_schema *describe(const neap_schema_source *source, neap_protobuf_built_in *built_in,
                               neap_error *error)
{
    neap_protobuf_schema *described = nullptr;
    attempt(error, [&] {
        auto schema = std::make_unique<description>();
        for (size_t i = 0; i < source->count; i++) {
            const char *name = source->files[i].name;
            bool is_own = i + 1 == source->count;
            if (!is_own && (has_file(name) || built_in(name)))
                continue;
            proto_file file(name, source->files[i].text);
            const pb::FileDescriptor *built = schema->add(file, built_in);
            if (is_own)
                schema->describe(*built, file);
        }
        described = schema.release();
    });
    return described;
}

void destroy(neap_protobuf_schema *schema)
{
    delete static_cast<description *>(schema);
}
} // namespace

const neap_protobuf_parser neap_protobuf_library = {has_file, list_imports, split_set, describe, destroy};
