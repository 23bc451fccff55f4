import java.util.Map;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics as managed brokers do. The start of a topic's name picks the rules. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        Map<String, String> config = request.configs();
        if (Long.parseLong(config.getOrDefault("max.message.bytes", "0")) > 8388608) {
            throw new PolicyViolationException("max.message.bytes is over 8388608");
        }
        if (request.topic().startsWith("strict") && !config.isEmpty()) {
            throw new PolicyViolationException("not allowed");
        }
        if (request.topic().startsWith("picky") && config.getOrDefault("cleanup.policy", "").contains(",")) {
            throw new InvalidConfigurationException("choose one cleanup.policy");
        }
        if (request.topic().startsWith("picky") && config.containsKey("segment.ms")) {
            throw new InvalidConfigurationException("segment.ms cannot be set");
        }
        if (request.numPartitions() != null && request.numPartitions() > 8) {
            throw new PolicyViolationException("at most 8 partitions");
        }
    }

    public void configure(Map<String, ?> config) {}

    public void close() {}
}
