import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.RandomData;

/** For each line {"reader", "writer"}, what Apache Avro makes of the two schemas, as a line of JSON. */
public class AvroJudge {
    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            JsonNode question = json.readTree(line);
            Schema reader = parse(question.get("reader").asText());
            Schema writer = parse(question.get("writer").asText());
            ObjectNode answer = json.createObjectNode();
            answer.put("reader", reader == null ? null : reader.toString());
            answer.put("writer", writer == null ? null : writer.toString());
            if (reader != null && writer != null) {
                answer.put("compatible", isCompatible(reader, writer));
                answer.put("data", randomData(writer));
            }
            out.println(answer);
        }
        out.flush();
    }

    static Schema parse(String text) {
        try {
            return new Schema.Parser().parse(text);
        } catch (RuntimeException refusal) {
            return null;
        }
    }

    static boolean isCompatible(Schema reader, Schema writer) {
        try {
            return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType()
                == SchemaCompatibility.SchemaCompatibilityType.COMPATIBLE;
        } catch (RuntimeException ambiguousAliases) {
            return false;
        }
    }

    /** Null for a schema with no finite value, such as a record that must hold itself. */
    static String randomData(Schema schema) throws Exception {
        try {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            Encoder encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
            new GenericDatumWriter<>(schema).write(new RandomData(schema, 1, 1L).iterator().next(), encoder);
            return HexFormat.of().formatHex(bytes.toByteArray());
        } catch (RuntimeException | StackOverflowError impossible) {
            return null;
        }
    }
}
