import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Map;
import java.util.Objects;
import org.apache.avro.Schema;
import org.apache.avro.file.CodecFactory;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.file.DataFileWriter;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Avro's own implementation, behind the requests of Clients. Records are in Avro's JSON encoding. */
final class Avro {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Avro() {}

    static Object answer(JsonNode request) throws IOException {
        String verb = request.get("do").asText();
        var file = new File(request.path("path").asText());
        if (verb.equals("avro-read")) {
            return read(file);
        }
        Schema schema = new Schema.Parser().parse(request.get("schema").toString());
        return switch (verb) {
            case "avro-encode" -> encode(schema, request.get("record"));
            case "avro-decode" -> decode(schema, request.get("bytes").asText().getBytes(ISO_8859_1));
            default -> write(schema, request.get("records"), request.get("codec").asText(), file);
        };
    }

    private static String encode(Schema schema, JsonNode record) throws IOException {
        var bytes = new ByteArrayOutputStream();
        new GenericDatumWriter<>(schema).write(fromJson(schema, record), EncoderFactory.get().directBinaryEncoder(bytes, null));
        return bytes.toString(ISO_8859_1);
    }

    private static JsonNode decode(Schema schema, byte[] bytes) throws IOException {
        var decoder = DecoderFactory.get().binaryDecoder(bytes, null);
        Object record = new GenericDatumReader<>(schema).read(null, decoder);
        if (!decoder.isEnd()) {
            throw new IOException("bytes follow the record");
        }
        return toJson(schema, record);
    }

    /** In many blocks. */
    private static Object write(Schema schema, JsonNode records, String codec, File file) throws IOException {
        try (var writer = new DataFileWriter<>(new GenericDatumWriter<>(schema))) {
            writer.setCodec(CodecFactory.fromString(codec)).setSyncInterval(256).create(schema, file);
            for (JsonNode record : records) {
                writer.append(fromJson(schema, record));
            }
        }
        return null;
    }

    private static Object read(File file) throws IOException {
        try (var reader = new DataFileReader<>(file, new GenericDatumReader<>())) {
            var records = new ArrayList<JsonNode>();
            for (Object record : reader) {
                records.add(toJson(reader.getSchema(), record));
            }
            String codec = Objects.requireNonNullElse(reader.getMetaString("avro.codec"), "null");
            return Map.of("schema", JSON.readTree(reader.getSchema().toString()), "codec", codec, "records", records);
        }
    }

    private static Object fromJson(Schema schema, JsonNode record) throws IOException {
        return new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, record.toString()));
    }

    private static JsonNode toJson(Schema schema, Object record) throws IOException {
        var text = new ByteArrayOutputStream();
        var encoder = EncoderFactory.get().jsonEncoder(schema, text);
        new GenericDatumWriter<>(schema).write(record, encoder);
        encoder.flush();
        return JSON.readTree(text.toByteArray());
    }
}
